package layer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/userns"
)

// MakeOpen makes a folder in which a sandbox's ids can write. An ordinary user cannot
// give one away, so it is open to all, and its parent must be private.
func MakeOpen(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o777)
}

// Unpack writes the stream that fill produces, with its owners and whiteouts, as
// name in a folder from [MakeOpen].
func Unpack(ctx context.Context, l userns.Launcher, ids userns.IDs, dir, name string, fill func(io.Writer) error) error {
	return chore(ctx, l, ids, dir, name, func(frames *channel.Frames) error {
		return frames.Upload(func(w io.Writer) error {
			buffered := bufio.NewWriterSize(w, channel.ChunkSize)
			if err := fill(buffered); err != nil {
				return err
			}
			return buffered.Flush()
		})
	})
}

// Remove deletes a folder from [MakeOpen], if it exists.
func Remove(l userns.Launcher, ids userns.IDs, dir string) error {
	if err := os.Remove(dir); err == nil || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	err := chore(context.Background(), l, ids, dir, "", func(f *channel.Frames) error { return f.Receive(nil) })
	// Root can also remove what has other ids, and anyone their own files where no sandbox can start.
	if err != nil && fstree.RemoveAll(dir) != nil {
		return fmt.Errorf("remove %s: %w", dir, err)
	}
	return os.RemoveAll(dir)
}

func chore(ctx context.Context, l userns.Launcher, ids userns.IDs, dir, name string, rest func(*channel.Frames) error) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	child, err := l.Start(userns.Role{Args: []string{jail.FilesFlag}, IDs: ids, Files: []*os.File{folder}})
	if err != nil {
		return &userns.StartError{Err: err}
	}
	err = child.Talk(ctx, func() error {
		if err := child.Frames.Send(channel.Reply, jail.Chore{Version: channel.Version, Range: ids.Range(), Unpack: name}); err != nil {
			return err
		}
		return rest(child.Frames)
	})
	if obituary := child.Kill(); obituary != nil {
		return &userns.StartError{Err: errors.Join(err, obituary)}
	}
	return err
}
