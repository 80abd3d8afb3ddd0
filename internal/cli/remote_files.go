package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/tarfs"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// remoteFiles are the [files] of a sandbox on a server.
type remoteFiles struct{ sb client.Sandbox }

func (f remoteFiles) Stat(ctx context.Context, path string) (sandbox.FileInfo, error) {
	file, err := f.sb.Stat(ctx, path)
	info := sandbox.FileInfo{Name: file.Name, Size: file.Size, Mode: fs.FileMode(file.Mode).Perm(), ModTime: file.Modified}
	if file.Type == api.TypeOf(fs.ModeDir) {
		info.Mode |= fs.ModeDir
	}
	return info, err
}

// tarball reads the host's folder, or its file under a name.
func tarball(ctx context.Context, hostPath, name string) io.ReadCloser {
	return snapstore.Produce(func(w io.Writer) error {
		tree := snapstore.Produce(func(w io.Writer) error { return fstree.Pack(ctx, w, hostPath, fstree.PackOptions{}) })
		defer tree.Close()
		return tarfs.Write(ctx, w, renamed{fstree.NewReader(tree, fstree.Limits{}), name}, tarfs.Options{})
	})
}

// renamed gives a name to a tree that is one file.
type renamed struct {
	fstree.Source
	name string
}

func (n renamed) Next() (fstree.Entry, error) {
	e, err := n.Source.Next()
	if e.Path == "." && e.Kind != fstree.Dir {
		e.Path = n.name
	}
	return e, err
}

func (f remoteFiles) Upload(ctx context.Context, hostPath, to string) error {
	info, err := os.Stat(hostPath)
	if err != nil {
		return err
	}
	var name string
	if !info.IsDir() {
		to, name = path.Split(to)
	}
	body := tarball(ctx, hostPath, name)
	defer body.Close()
	return f.sb.WriteArchive(ctx, to, body)
}

// Download trusts the server no more than a sandbox: it writes nothing outside hostPath.
func (f remoteFiles) Download(ctx context.Context, from, hostPath string) error {
	if info, err := os.Lstat(hostPath); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return fmt.Errorf("download to %s: it is a symbolic link, which a sandbox may have made", hostPath)
	}
	info, err := f.Stat(ctx, from)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	read, convert := f.sb.ReadFile, func(w io.Writer, r io.Reader) error { return oneFile(w, r, info) }
	if info.Mode.IsDir() {
		read, convert = f.sb.ReadArchive, func(w io.Writer, r io.Reader) error { return tarfs.ToStream(ctx, w, r, tarfs.Options{}) }
	}
	body := snapstore.Produce(func(w io.Writer) error { return read(ctx, from, w) })
	defer body.Close()
	tree := snapstore.Produce(func(w io.Writer) error { return convert(w, body) })
	defer tree.Close()
	defer cancel()
	return fstree.Unpack(ctx, tree, hostPath, fstree.UnpackOptions{})
}

// oneFile writes a tree of one file. Its last byte waits until the size has proved right.
func oneFile(w io.Writer, content io.Reader, info sandbox.FileInfo) error {
	tree := fstree.NewWriter(w)
	entry := fstree.Entry{Path: ".", Kind: fstree.File, Mode: uint32(info.Mode), Size: info.Size, ModTime: fstree.Nanos(info.ModTime)}
	sized := &exactly{content, info.Size}
	if _, err := sized.Read(nil); err != nil {
		return err
	} else if err := tree.Add(entry, sized); err != nil {
		return err
	}
	return tree.Close()
}

var errResized = errors.New("the file changed its size while it was read")

// exactly fails in place of the last bytes of a reader that has another length.
type exactly struct {
	r    io.Reader
	left int64
}

func (e *exactly) Read(p []byte) (int, error) {
	n, err := io.ReadFull(e.r, p[:min(int64(len(p)), e.left)])
	if e.left -= int64(n); err == nil && e.left == 0 {
		if _, err = io.ReadFull(e.r, make([]byte, 1)); errors.Is(err, io.EOF) {
			return n, nil
		}
		return 0, cmp.Or(err, errResized)
	} else if err == io.EOF || err == io.ErrUnexpectedEOF { // A wrapped one is the connection's.
		return 0, errResized
	}
	return n, err
}

// remotePatcher is the [patcher] of a sandbox on a server.
type remotePatcher struct{ sb client.Sandbox }

func patchOf(p api.Patch, err error) (*sandbox.Patch, error) {
	patch := &sandbox.Patch{ID: p.ID, Time: p.Time, Undone: p.Undone}
	for _, f := range p.Files {
		patch.Files = append(patch.Files, sandbox.PatchedFile{Op: sandbox.PatchOp(f.Op), Path: f.Path, From: f.From, Added: f.Added, Removed: f.Removed})
	}
	return patch, err
}

func (p remotePatcher) send(ctx context.Context, patch api.NewPatch) (*sandbox.Patch, error) {
	if err := needText("a patch", patch.Patch); err != nil {
		return new(sandbox.Patch), err
	}
	return patchOf(p.sb.Patch(ctx, patch))
}

func (p remotePatcher) ApplyPatch(ctx context.Context, text string) (*sandbox.Patch, error) {
	return p.send(ctx, api.NewPatch{Patch: text})
}

func (p remotePatcher) CheckPatch(ctx context.Context, text string) ([]sandbox.PatchedFile, error) {
	patch, err := p.send(ctx, api.NewPatch{Patch: text, Check: true})
	return patch.Files, err
}

func (p remotePatcher) UndoPatch(ctx context.Context, id int) (*sandbox.Patch, error) {
	return patchOf(p.sb.UndoPatch(ctx, id))
}

func (p remotePatcher) Patches(ctx context.Context) (all []sandbox.Patch, _ error) {
	log, err := p.sb.Patches(ctx)
	for _, entry := range log {
		patch, _ := patchOf(entry, nil)
		all = append(all, *patch)
	}
	return all, err
}
