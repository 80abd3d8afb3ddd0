package guest

import (
	"context"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// A broken stream ends these, so they need no context.

func pack(stream *channel.Stream, r channel.File) (any, error) {
	if top, err := os.OpenFile(string(r.Path), unix.O_PATH, 0); err == nil {
		defer top.Close()
		if err := notProc(top); err != nil {
			return nil, err
		}
	}
	return nil, fstree.Pack(context.Background(), stream.Writer(), string(r.Path), fstree.PackOptions{})
}

func (s *server) unpack(stream *channel.Stream, r channel.File) (any, error) {
	defer s.Disk.Begin()()
	if err := os.MkdirAll(parentOf("/"+strings.Trim(string(r.Path), "/")), 0o755); err != nil {
		return nil, err
	}
	return nil, fstree.UnpackFrom(context.Background(), s.incoming(stream, fstree.Limits{}), string(r.Path), fstree.UnpackOptions{})
}
