package client

import (
	"context"
	"io"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// CreateSandbox returns once the sandbox runs.
func (c *Client) CreateSandbox(ctx context.Context, s api.NewSandbox) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodPost, at("sandboxes"), s)
}

// Sandboxes lists the tenant's sandboxes.
func (c *Client) Sandboxes(ctx context.Context) ([]api.Sandbox, error) {
	return list[api.Sandbox](ctx, c, at("sandboxes"))
}

// Sandbox is a way to a sandbox, which may not exist.
type Sandbox struct {
	c   *Client
	ref string
}

// Sandbox takes an id or a name.
func (c *Client) Sandbox(ref string) Sandbox { return Sandbox{c, ref} }

func (s Sandbox) at(names ...any) string { return at(append([]any{"sandboxes", s.ref}, names...)...) }

// Get describes it, without waking it.
func (s Sandbox) Get(ctx context.Context) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, s.c, http.MethodGet, s.at(), nil)
}

// Delete removes it.
func (s Sandbox) Delete(ctx context.Context) error {
	return s.c.do(ctx, http.MethodDelete, s.at(), nil)
}

// Renew has it expire that many seconds from now.
func (s Sandbox) Renew(ctx context.Context, seconds int) error {
	return s.c.do(ctx, http.MethodPost, s.at("renew"), api.Renewal{TimeoutSeconds: seconds})
}

// Rollback gives it the files of a snapshot.
func (s Sandbox) Rollback(ctx context.Context, to api.Rollback) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, s.c, http.MethodPost, s.at("rollback"), to)
}

// Policy reads its egress policy.
func (s Sandbox) Policy(ctx context.Context) (api.Policy, error) {
	return call[api.Policy](ctx, s.c, http.MethodGet, s.at("policy"), nil)
}

// SetPolicy replaces its egress policy.
func (s Sandbox) SetPolicy(ctx context.Context, policy api.JSON) error {
	return s.c.do(ctx, http.MethodPut, s.at("policy"), api.NewPolicy{Policy: policy})
}

// Port returns the way to one of its HTTP ports.
func (s Sandbox) Port(ctx context.Context, port int) (api.Port, error) {
	return call[api.Port](ctx, s.c, http.MethodPost, s.at("ports", port), nil)
}

// Stat describes a file, following a link.
func (s Sandbox) Stat(ctx context.Context, path string) (api.File, error) {
	return call[api.File](ctx, s.c, http.MethodGet, s.at("files", "info")+query("path", path, "follow", true), nil)
}

// ReadFile writes a file's content to w.
func (s Sandbox) ReadFile(ctx context.Context, path string, w io.Writer) error {
	return s.c.copyTo(ctx, w, http.MethodGet, s.at("files")+query("path", path), nil)
}

// ReadArchive writes a folder to w as a tarball.
func (s Sandbox) ReadArchive(ctx context.Context, folder string, w io.Writer) error {
	return s.c.copyTo(ctx, w, http.MethodGet, s.at("files", "archive")+query("path", folder), nil)
}

// WriteArchive merges a tarball into a folder.
func (s Sandbox) WriteArchive(ctx context.Context, folder string, tarball io.Reader) error {
	return s.c.do(ctx, http.MethodPut, s.at("files", "archive")+query("path", folder), source{tarball})
}

// Patch applies or checks a patch.
func (s Sandbox) Patch(ctx context.Context, p api.NewPatch) (api.Patch, error) {
	return call[api.Patch](ctx, s.c, http.MethodPost, s.at("patches"), p)
}

// Patches returns its log of patches.
func (s Sandbox) Patches(ctx context.Context) ([]api.Patch, error) {
	return list[api.Patch](ctx, s.c, s.at("patches"))
}

// UndoPatch takes zero for the latest.
func (s Sandbox) UndoPatch(ctx context.Context, id int) (api.Patch, error) {
	var ref any = id
	if id == 0 {
		ref = "latest"
	}
	return call[api.Patch](ctx, s.c, http.MethodPost, s.at("patches", ref, "undo"), nil)
}
