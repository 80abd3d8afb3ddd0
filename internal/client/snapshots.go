package client

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// Snapshot saves a sandbox. An automatic snapshot is not pinned.
func (s Sandbox) Snapshot(ctx context.Context, automatic bool) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, s.c, http.MethodPost, s.at("snapshots")+query("automatic", automatic), nil)
}

// Snapshots lists those of a sandbox, or all if that is empty, oldest first.
func (c *Client) Snapshots(ctx context.Context, sandbox string) ([]api.Snapshot, error) {
	return list[api.Snapshot](ctx, c, at("snapshots"), "sandbox", sandbox)
}

// DeleteSnapshot removes a snapshot.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, at("snapshots", id), nil)
}

// Export writes a snapshot's workspace, or its system layer, as a tarball.
func (c *Client) Export(ctx context.Context, id string, system bool, w io.Writer) error {
	return c.copyTo(ctx, w, http.MethodGet, at("snapshots", id, "archive")+query("system", system), nil)
}

// Import stores a tarball as a snapshot.
func (c *Client) Import(ctx context.Context, tarball io.Reader, keepOwners bool) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, http.MethodPost, at("snapshots")+query("keepOwners", keepOwners), source{tarball})
}

// Comparison is of a Sandbox, or else a Snapshot, with the snapshot Since.
type Comparison struct{ Sandbox, Snapshot, Since string }

func (of Comparison) at(name string) string {
	if of.Snapshot != "" {
		return at("snapshots", of.Snapshot, name)
	}
	return at("sandboxes", of.Sandbox, name)
}

// Changes lists what differs.
func (c *Client) Changes(ctx context.Context, of Comparison) ([]api.Change, error) {
	return list[api.Change](ctx, c, of.at("changes"), "since", of.Since)
}

// Diff writes what differs as a patch, but for some paths, which have no line break.
func (c *Client) Diff(ctx context.Context, of Comparison, exclude []string, w io.Writer) error {
	return c.copyTo(ctx, w, http.MethodGet, of.at("diff")+query("since", of.Since, "exclude", strings.Join(exclude, "\n")), nil)
}
