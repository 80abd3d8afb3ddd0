package workspace

import (
	"cmp"
	"io"
	"io/fs"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// maxTransfer bounds a file in either direction, and an archive that comes in.
const maxTransfer = 16 << 30

func (rs routes) files() {
	const tag = "Files"
	path := route.Param{Name: "path", Type: "string", Required: true, Doc: "A relative path starts at /workspace."}
	folder := route.Param{Name: "path", Type: "string", Doc: "A folder. The default is /workspace, where a relative path starts."}
	handle(rs, route.Op{ID: "readFile", Pattern: "GET /files", Tag: tag, Query: []route.Param{path}, Produces: route.BytesType, Summary: "Read a file of up to 16 GiB"}, readFile)
	handle(rs, route.Op{ID: "writeFile", Pattern: "PUT /files", Tag: tag, Consumes: route.BytesType, MaxBody: maxTransfer,
		Query:   []route.Param{path, {Name: "mode", Type: "string", Doc: "Permissions in octal, such as 755. By default a file keeps its own, or gets 644."}},
		Summary: "Make or replace a file, whole or not at all, and the folders that lead to it"}, writeFile)
	handle(rs, route.Op{ID: "removeFile", Pattern: "DELETE /files", Tag: tag, Summary: "Delete a file, a link or a folder",
		Query: []route.Param{path, {Name: "recursive", Type: "boolean", Doc: "Delete all below it too. A missing path is then no error."}}},
		func(r *route.Request, sb live, _ *route.None) (*route.None, error) {
			if r.Bool("recursive") {
				return nil, sb.RemoveAll(r.Context(), r.Param("path"))
			}
			return nil, sb.Remove(r.Context(), r.Param("path"))
		})
	handle(rs, route.Op{ID: "getFile", Pattern: "GET /files/info", Tag: tag, Summary: "Describe a file, a link or a folder",
		Query: []route.Param{path, {Name: "follow", Type: "boolean", Doc: "Describe what a link leads to."}}},
		func(r *route.Request, sb live, _ *route.None) (*api.File, error) {
			stat := sb.Lstat
			if r.Bool("follow") {
				stat = sb.Stat
			}
			info, err := stat(r.Context(), r.Param("path"))
			return new(describeFile(info)), err
		})
	handle(rs, route.Op{ID: "listFiles", Pattern: "GET /files/list", Tag: tag, Query: []route.Param{folder}, Summary: "List a folder of up to 200,000 members, by name"},
		func(r *route.Request, sb live, _ *route.None) (*api.List[api.File], error) {
			infos, err := sb.List(r.Context(), folderOf(r))
			return listOf(infos, describeFile), err
		})
	handle(rs, route.Op{ID: "makeFolder", Pattern: "POST /files/mkdir", Tag: tag, Query: []route.Param{path}, Summary: "Make a folder and those that lead to it"},
		func(r *route.Request, sb live, _ *route.None) (*route.None, error) {
			return nil, sb.MakeDir(r.Context(), r.Param("path"))
		})
	handle(rs, route.Op{ID: "moveFile", Pattern: "POST /files/move", Tag: tag, Summary: "Give a file or a folder a new path, replacing a file that has it"},
		func(r *route.Request, sb live, in *api.Move) (*route.None, error) {
			return nil, sb.Move(r.Context(), in.From, in.To)
		})
	handle(rs, route.Op{ID: "readArchive", Pattern: "GET /files/archive", Tag: tag, Query: []route.Param{folder}, Produces: route.TarType,
		Summary: "Read a folder of up to 64 GiB and 1,000,000 entries as a tarball"},
		func(r *route.Request, sb live, _ *route.None) (*route.None, error) {
			return nil, sb.DownloadArchive(r.Context(), folderOf(r), r.Attachment(route.TarType))
		})
	handle(rs, route.Op{ID: "writeArchive", Pattern: "PUT /files/archive", Tag: tag, Query: []route.Param{folder}, Consumes: route.TarType, MaxBody: maxTransfer,
		Summary: "Merge a tarball (plain, gzip, zstd or bzip2) into a folder. An error leaves the entries before it in place"},
		func(r *route.Request, sb live, _ *route.None) (*route.None, error) {
			body := route.Lend(r.Body)
			err := sb.UploadArchive(r.Context(), body, folderOf(r))
			return nil, cmp.Or(body.End(), err)
		})
}

func folderOf(r *route.Request) string { return cmp.Or(r.Param("path"), sandbox.Workspace) }

func describeFile(info sandbox.FileInfo) api.File {
	return api.File{
		Name: info.Name, RawName: api.BytesOf([]byte(info.Name)).Base64, Type: api.TypeOf(info.Mode),
		Size: info.Size, Mode: uint32(info.Mode.Perm()), Modified: info.ModTime.UTC(), Target: info.Target,
	}
}

// readFile sends no length, since the file may change while it is read.
func readFile(r *route.Request, sb live, _ *route.None) (*route.None, error) {
	path := r.Param("path")
	tooLarge := api.Limit.Errorf("%.200q is larger than the %d GiB that can be read", path, maxTransfer>>30)
	if info, err := sb.Stat(r.Context(), path); err == nil && info.Size > maxTransfer {
		return nil, tooLarge
	}
	file, err := sb.Open(r.Context(), path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	n, err := io.Copy(r.Attachment(route.BytesType), io.LimitReader(file, maxTransfer+1))
	if n > maxTransfer {
		return nil, tooLarge
	}
	return nil, err
}

func writeFile(r *route.Request, sb live, _ *route.None) (*route.None, error) {
	var mode uint64
	if text := r.Param("mode"); text != "" {
		var err error
		if mode, err = strconv.ParseUint(text, 8, 9); err != nil || mode == 0 {
			return nil, api.Invalid.Errorf("the parameter mode must be permissions in octal, from 1 to 777")
		}
	}
	body := route.Lend(r.Body)
	err := sb.Write(r.Context(), r.Param("path"), body, fs.FileMode(mode))
	return nil, cmp.Or(body.End(), err)
}
