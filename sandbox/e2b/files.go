package e2b

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
)

// Files are handled by scripts. The daemon's own calls take only names in UTF-8, wait for
// ever on a FIFO, write in place, and know neither modes nor the removal of one file.

const (
	// partial starts the name of a file that is being written.
	partial    = ".paddock-partial-"
	maxEntries = 200_000
)

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (i *instance) change(ctx context.Context, op, script string, args ...string) error {
	_, err := i.run(ctx, script, args...)
	return pathError(op, args[0], err)
}

const readScript = `
[[ ! -e $1 || -f $1 ]] || fail "not a regular file"
exec cat -- "$1"`

func (i *instance) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	o, err := i.script(ctx, readScript, name)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	if o.await(); o.err != nil && !errors.Is(o.err, io.EOF) {
		_ = o.Close()
		return nil, pathError("open", name, o.err)
	}
	return o, nil
}

// placeScript gives an upload its path, in one step and through any link.
const placeScript = `
upload=$2 mode=$3 next=
trap 'rm -f -- "$upload" "$next"' EXIT
IFS= read -r -d '' file < <(realpath -mz -- "$1") || exit
[[ ! -L $file ]] || fail "too many levels of symbolic links"
[[ $1 != */ && ( ! -e $file || -f $file ) ]] || fail "not a regular file"
[[ -d ${file%/*}/ ]] || mkdir -p -- "${file%/*}" || exit
if [[ -e $file ]]; then chown --reference="$file" -- "$upload" || exit; fi
if [[ -e $file && $mode == 0 ]]; then chmod --reference="$file" -- "$upload"; else chmod "${mode/#0/644}" -- "$upload"; fi || exit
next=${file%/*}/${upload##*/}
[[ $next -ef $upload ]] || mv -T -- "$upload" "$next" || exit
mv -T -- "$next" "$file" && trap - EXIT`

func (i *instance) Write(ctx context.Context, name string, content io.Reader, mode fs.FileMode) error {
	upload := "/var/tmp/" + partial + rand.Text()
	if err := i.upload(ctx, upload, content); err != nil {
		go func() { _, _ = i.run(i.life, `rm -f -- "$1"`, upload) }() // It holds only space.
		return pathError("write", name, err)
	}
	return i.change(ctx, "write", placeScript, name, upload, strconv.FormatUint(uint64(mode), 8))
}

// upload returns when ctx ends, even if a read of content does not.
func (i *instance) upload(ctx context.Context, name string, content io.Reader) error {
	ctx, cancel := i.bound(ctx)
	defer cancel(nil)
	body, w := io.Pipe()
	context.AfterFunc(ctx, func() { body.CloseWithError(context.Cause(ctx)) })
	form := multipart.NewWriter(w)
	go func() {
		part, err := form.CreateFormFile("file", name)
		if err == nil {
			_, err = io.Copy(part, content)
		}
		if err == nil {
			err = form.Close()
		} else if !errors.Is(err, io.ErrClosedPipe) { // Otherwise the answer says why.
			cancel(err)
		}
		w.CloseWithError(err)
	}()
	answer, err := i.post(ctx, "/files?"+url.Values{"path": {name}, "username": {root}}.Encode(), root, form.FormDataContentType(), body)
	if hasStatus(err, http.StatusInsufficientStorage) {
		return &sandbox.LimitError{Limit: sandbox.LimitDisk}
	} else if err == nil {
		err = decode(answer, nil)
	}
	return i.explain(ctx, err)
}

const describe = `-printf '%y %m %s %U %G %T@\0%f\0%l\0'`

func (i *instance) Stat(ctx context.Context, name string, follow bool) (sandbox.FileInfo, error) {
	script := `exec find "$1" -maxdepth 0 ` + describe
	if follow { // For a link that leads nowhere, find would describe the link.
		script = `[[ -e $1 ]] || exec stat -L -- "$1"; exec find -H "$1" -maxdepth 0 ` + describe
	}
	infos, err := i.describe(ctx, script, name)
	if err == nil && len(infos) != 1 {
		err = errDescription
	}
	if err != nil {
		return sandbox.FileInfo{}, pathError("stat", name, err)
	}
	infos[0].Name = path.Base(name)
	return infos[0], nil
}

func (i *instance) List(ctx context.Context, name string) ([]sandbox.FileInfo, error) {
	infos, err := i.describe(ctx, `[[ -d $1 ]] || exec stat -L -- "$1/"; exec find "$1/" -ignore_readdir_race -mindepth 1 -maxdepth 1 `+describe, name)
	for _, info := range infos {
		if info.Name == "" || info.Name == "." || info.Name == ".." || strings.Contains(info.Name, "/") {
			return nil, pathError("list", name, errDescription)
		}
	}
	return infos, pathError("list", name, err)
}

var (
	errDescription = errors.New("the sandbox described a file in an unknown form")
	fileTypes      = map[string]fs.FileMode{
		"f": 0, "d": fs.ModeDir, "l": fs.ModeSymlink, "p": fs.ModeNamedPipe, "s": fs.ModeSocket,
		"b": fs.ModeDevice, "c": fs.ModeDevice | fs.ModeCharDevice,
	}
)

func (i *instance) describe(ctx context.Context, script, name string) (infos []sandbox.FileInfo, _ error) {
	data, err := i.run(ctx, script, name)
	if err != nil {
		return nil, err
	} else if bytes.Count(data, []byte{0}) > 3*maxEntries {
		return nil, fmt.Errorf("it has more than the limit of %d members", maxEntries)
	}
	fields := strings.Split(string(data), "\x00")
	for ; len(fields) > 3; fields = fields[3:] {
		info := sandbox.FileInfo{Name: fields[1], Target: fields[2]}
		var kind string
		var bits fs.FileMode
		var seconds, nanoseconds int64
		if _, err := fmt.Sscanf(fields[0], "%s %o %d %d %d %d.%9d", &kind, &bits, &info.Size, &info.UID, &info.GID, &seconds, &nanoseconds); err != nil || info.Size < 0 {
			return nil, errDescription
		}
		var known bool
		if info.Mode, known = fileTypes[kind]; !known {
			info.Mode = fs.ModeIrregular
		}
		for bit, mode := range map[fs.FileMode]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky} {
			if bits&bit != 0 {
				info.Mode |= mode
			}
		}
		info.Mode, info.ModTime = info.Mode|bits.Perm(), time.Unix(seconds, nanoseconds)
		infos = append(infos, info)
	}
	if len(fields) != 1 || fields[0] != "" {
		return nil, errDescription
	}
	return infos, nil
}

func (i *instance) MakeDir(ctx context.Context, name string) error {
	return i.change(ctx, "mkdir", `exec mkdir -p -- "$1"`, name)
}

const moveScript = `
[[ -e $1 || -L $1 ]] || exec stat -- "$1"
[[ $1 != "$2" ]] || exit 0
to=${2%"${2##*[!/]}"}
mkdir -p -- "${to%/*}/" && exec mv -fT -- "$1" "$2"`

func (i *instance) Move(ctx context.Context, from, to string) error {
	return i.change(ctx, "move", moveScript, from, to)
}

func (i *instance) Remove(ctx context.Context, name string, all bool) error {
	if all {
		return i.change(ctx, "remove", `exec rm -rf -- "$1"`, name)
	}
	return i.change(ctx, "remove", `exec rm -d -- "$1"`, name)
}
