package fleet

import (
	"errors"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"gocloud.dev/gcerrors"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// ours reports whether err is a failure of the server's database, bucket or folder.
func (f *Fleet) ours(err error) bool {
	_, database := errors.AsType[state.Failure](err)
	_, guest := errors.AsType[*channel.Error](err)
	file, isFile := errors.AsType[*fs.PathError](err)
	bucket := slices.ContainsFunc([]error{gcerrors.ErrUnknown, gcerrors.ErrInternal, gcerrors.ErrPermissionDenied, gcerrors.ErrResourceExhausted},
		func(kind error) bool { return errors.Is(err, kind) })
	return database || bucket || isFile && !guest && strings.HasPrefix(file.Path, f.state.Dir)
}

// hidePaths takes the server's folder and the files of its images out of a message.
func (f *Fleet) hidePaths(text string) string {
	for name, ref := range f.c.Images {
		if filepath.IsAbs(ref) {
			text = strings.ReplaceAll(text, ref, name)
		}
	}
	return strings.ReplaceAll(text, f.state.Dir, "$PADDOCK_HOME/server")
}

// Explain turns an error of package sandbox or snapshot into one for the caller. Those
// packages fail for what a caller or its code did, except where the server's own storage
// fails: such an error stays as it is, and so becomes a 500.
func (f *Fleet) Explain(err error) error {
	_, known := errors.AsType[*api.Error](err)
	_, large := errors.AsType[*http.MaxBytesError](err)
	if err == nil || known || large || f.ours(err) {
		return err
	}
	code := api.Failed
	_, limit := errors.AsType[*sandbox.LimitError](err)
	_, program := errors.AsType[*sandbox.ProgramError](err)
	_, lost := errors.AsType[*sandbox.LostError](err)
	switch {
	case lost:
		code = api.Lost
	case limit, errors.Is(err, snapshot.ErrLimit):
		code = api.Limit
	case errors.Is(err, sandbox.ErrClosed), errors.Is(err, sandbox.ErrPaused), errors.Is(err, egress.ErrClosed), errors.Is(err, snapshot.ErrInUse):
		code = api.Conflict
	case program:
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, snapshot.ErrNotFound):
		code = api.NotFound
	case errors.Is(err, fs.ErrExist):
		code = api.Conflict
	case errors.Is(err, fs.ErrPermission):
		code = api.Forbidden
	case errors.Is(err, snapshot.ErrInvalid):
		code = api.Invalid
	}
	return code.Errorf("%.8000s", f.hidePaths(err.Error()))
}
