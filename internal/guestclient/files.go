package guestclient

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	maxListed      = 200_000
	maxListedBytes = 64 << 20
)

// download is the Data of a request.
type download struct {
	r    *request
	body io.Reader
}

func (d download) Read(b []byte) (int, error) {
	n, err := d.body.Read(b)
	if err != io.EOF { //nolint:errorlint // only the plain one means a whole file
		err = d.r.explain(err)
	}
	return n, err
}

func (d download) Close() error {
	d.r.close()
	return nil
}

// upload makes a request whose Data write produces.
func (c *Client) upload(ctx context.Context, op channel.Op, body any, write func(io.Writer) error) error {
	r, err := c.open(ctx, op, body)
	if err != nil {
		return err
	}
	defer r.close()
	return r.explain(r.Upload(write))
}

func file(path string) channel.File { return channel.File{Path: channel.Text(path)} }

// Open implements [sandbox.Instance].
func (c *Client) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	r, err := c.begin(ctx, channel.OpRead, file(path))
	if err != nil {
		return nil, err
	}
	return download{r, r.Reader()}, nil
}

// Write implements [sandbox.Instance].
func (c *Client) Write(ctx context.Context, path string, content io.Reader, mode fs.FileMode) error {
	done := make(chan error, 1)
	go func() { // the content's reader may block, and must not hold the call
		done <- c.upload(ctx, channel.OpWrite, channel.File{Path: channel.Text(path), Mode: uint32(mode), Owner: channel.OwnerOf(ctx)}, func(w io.Writer) error {
			_, err := io.Copy(w, content)
			return err
		})
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.Done():
		return net.ErrClosed
	}
}

// PackTree returns the tree at path as a stream of package fstree.
func (c *Client) PackTree(ctx context.Context, path string) (io.ReadCloser, error) {
	r, err := c.open(ctx, channel.OpPack, file(path))
	if err != nil {
		return nil, err
	}
	return download{r, r.Reader()}, nil
}

// UnpackTree merges into path the stream of package fstree that write produces.
func (c *Client) UnpackTree(ctx context.Context, path string, write func(io.Writer) error) error {
	return c.upload(ctx, channel.OpUnpack, file(path), write)
}

func fileInfo(i channel.Info) sandbox.FileInfo {
	return sandbox.FileInfo{
		Name: string(i.Name), Size: max(i.Size, 0), Mode: fs.FileMode(i.Mode), ModTime: time.Unix(0, i.ModTime),
		UID: int(i.UID), GID: int(i.GID), Target: string(i.Target),
	}
}

// Stat implements [sandbox.Instance].
func (c *Client) Stat(ctx context.Context, path string, follow bool) (sandbox.FileInfo, error) {
	var info channel.Info
	if err := c.call(ctx, channel.OpStat, channel.File{Path: channel.Text(path), Follow: follow}, &info); err != nil {
		return sandbox.FileInfo{}, err
	}
	path = strings.TrimRight(path, "/")
	info.Name = channel.Text(path[strings.LastIndexByte(path, '/')+1:]) // rather than the guest's word for it
	return fileInfo(info), nil
}

// List implements [sandbox.Instance].
func (c *Client) List(ctx context.Context, path string) (infos []sandbox.FileInfo, err error) {
	r, err := c.open(ctx, channel.OpList, file(path))
	if err != nil {
		return nil, err
	}
	defer r.close()
	for size := 0; ; {
		var batch []channel.Info
		if err := r.Receive(&batch); err != nil {
			return nil, r.explain(err)
		} else if len(batch) == 0 {
			return infos, nil
		}
		for _, info := range batch {
			// Callers join these names to paths of the host.
			if name := string(info.Name); name == "." || strings.Contains(name, "/") || !fstree.ValidPath(name) {
				return nil, fmt.Errorf("%w: a member of a folder is named %.80q", channel.ErrProtocol, name)
			}
			if size += len(info.Name) + len(info.Target); len(infos) == maxListed || size > maxListedBytes {
				return nil, fmt.Errorf("list %s: it has more than %d members, or %d bytes of names", path, maxListed, maxListedBytes)
			}
			infos = append(infos, fileInfo(info))
		}
	}
}

// MakeDir implements [sandbox.Instance].
func (c *Client) MakeDir(ctx context.Context, path string) error {
	return c.call(ctx, channel.OpMakeDir, channel.File{Path: channel.Text(path), Owner: channel.OwnerOf(ctx)}, nil)
}

// Move implements [sandbox.Instance].
func (c *Client) Move(ctx context.Context, from, to string) error {
	return c.call(ctx, channel.OpMove, channel.File{Path: channel.Text(from), To: channel.Text(to), Owner: channel.OwnerOf(ctx)}, nil)
}

// Remove implements [sandbox.Instance].
func (c *Client) Remove(ctx context.Context, path string, all bool) error {
	return c.call(ctx, channel.OpRemove, channel.File{Path: channel.Text(path), Deep: all}, nil)
}

// Watch implements [sandbox.Notifier].
func (c *Client) Watch(ctx context.Context, path string, recursive bool) (func() (sandbox.Event, error), error) {
	r, err := c.begin(ctx, channel.OpWatch, channel.File{Path: channel.Text(path), Deep: recursive})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, r.close)
	var ended error
	return func() (sandbox.Event, error) {
		var event channel.Event
		if ended == nil {
			ended = r.explain(r.Receive(&event))
		}
		if ended != nil {
			r.close()
		}
		return sandbox.Event{Path: string(event.Path), Op: sandbox.EventOp(event.Op)}, ended
	}, nil
}
