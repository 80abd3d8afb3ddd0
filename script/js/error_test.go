package js_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"

	"github.com/paddock-sandbox/paddock/script/js"
)

func TestErrorText(t *testing.T) {
	for want, err := range map[string]*js.Error{
		"TypeError: no": {Name: "TypeError", Message: "no"},
		"TypeError":     {Name: "TypeError"},
		"Error: no":     {Message: "no"},
	} {
		if got := err.Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestErrorf(t *testing.T) {
	err := js.Errorf("row %d: %w", 3, io.EOF)
	e, ok := errors.AsType[*js.Error](err)
	if !ok || e.Name != "Error" || e.Message != "row 3: EOF" || e.Cause != nil || errors.Unwrap(e) != io.EOF { //nolint:errorlint // the very same error
		t.Fatalf("got %#v", err)
	}
	e.Cause = fs.ErrClosed
	for _, err := range []error{e, js.Errorf("%w, %w", io.EOF, fs.ErrClosed)} {
		if !errors.Is(err, io.EOF) || !errors.Is(err, fs.ErrClosed) {
			t.Errorf("%v does not match both errors", err)
		}
	}
}

func TestUnwrapEnds(t *testing.T) {
	type embedding struct{ error }
	for name, link := range map[string]func(*js.Error) error{
		"self":     func(e *js.Error) error { return e },
		"pair":     func(e *js.Error) error { return &js.Error{Cause: e} },
		"wrapped":  func(e *js.Error) error { return fmt.Errorf("%w", e) },
		"joined":   func(e *js.Error) error { return errors.Join(e, e) },
		"errorf":   func(e *js.Error) error { return js.Errorf("%w", e) },
		"embedded": func(e *js.Error) error { return embedding{e} },
		"nil":      func(*js.Error) error { return (*js.Error)(nil) },
	} {
		e := &js.Error{}
		e.Cause = link(e)
		if errors.Is(e, io.EOF) {
			t.Errorf("%s: matched an unrelated error", name)
		}
	}
	for length, want := range map[int]bool{100: true, 100_000: false} {
		err := io.EOF
		for range length {
			err = &js.Error{Cause: err}
		}
		if got := errors.Is(err, io.EOF); got != want {
			t.Errorf("chain of %d: matched = %v", length, got)
		}
	}
}
