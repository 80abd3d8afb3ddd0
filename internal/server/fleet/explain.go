package fleet

import (
	"errors"
	"io/fs"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// Explain turns an error of package sandbox or snapshot into one for the caller. Those
// packages fail for what a caller or its code did, except where a file in the server's
// own folder fails: such an error stays as it is, and so becomes a 500.
func (f *Fleet) Explain(err error) error {
	_, known := errors.AsType[*api.Error](err)
	_, large := errors.AsType[*http.MaxBytesError](err)
	_, guest := errors.AsType[*channel.Error](err)
	if file, ok := errors.AsType[*fs.PathError](err); err == nil || known || large || ok && !guest && strings.HasPrefix(file.Path, f.state.Dir) {
		return err
	}
	code := api.Failed
	_, limit := errors.AsType[*sandbox.LimitError](err)
	_, program := errors.AsType[*sandbox.ProgramError](err)
	switch {
	case limit, errors.Is(err, snapshot.ErrLimit):
		code = api.Limit
	case errors.Is(err, sandbox.ErrClosed), errors.Is(err, sandbox.ErrPaused), errors.Is(err, snapshot.ErrInUse):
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
	return code.Errorf("%.8000s", strings.ReplaceAll(err.Error(), f.state.Dir, "$PADDOCK_HOME/server"))
}
