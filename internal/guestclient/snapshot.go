package guestclient

import (
	"context"
	"io"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// ListPart returns a listing of the workspace or of the system layer.
func (c *Client) ListPart(ctx context.Context, part channel.Part) (io.ReadCloser, error) {
	r, err := c.open(ctx, channel.OpListPart, part)
	if err != nil {
		return nil, err
	}
	return download{r, r.Reader()}, nil
}

// PackPart returns the files of a part that the listing wanted names.
func (c *Client) PackPart(ctx context.Context, part channel.Part, wanted []byte) (io.ReadCloser, error) {
	r, err := c.open(ctx, channel.OpPackPart, part)
	if err != nil {
		return nil, err
	}
	// If the guest stops reading, its reply says why.
	w := r.Writer()
	if _, err := w.Write(wanted); err == nil {
		_ = w.Close()
	}
	return download{r, r.Reader()}, nil
}

// RestoreWorkspace fills an empty workspace with a tree, with its owners and modes.
func (c *Client) RestoreWorkspace(ctx context.Context, write func(io.Writer) error) error {
	return c.upload(ctx, channel.OpRestore, nil, write)
}
