package script

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/hostfunc"
	"github.com/paddock-sandbox/paddock/internal/protocol"
)

const (
	maxFunctions    = 10_000
	maxFunctionName = 256
)

// Functions are what a program can call, by name. Dots make groups:
// "store.listOrders" is the method listOrders of the global store. A name may
// not start with one of JavaScript's own globals, console, input or a timer function.
type Functions map[string]Function

// Function is a Go function that programs can call. Make one with [Func].
type Function struct {
	call       hostfunc.Func
	sync       bool
	idempotent bool
	err        error
}

// Func adapts fn, which may take a [context.Context] and then any parameters
// that JavaScript values can be decoded into. It may return a value, an error,
// both in that order, or nothing. Run reports any other fn as invalid.
//
// The program receives a promise. Calls run concurrently, and their context
// ends with the run. Arguments of the wrong type, unknown fields and missing
// arguments that cannot be nil give a TypeError without calling fn.
//
// Of a returned error the program learns only that the call failed, unless it is
// or wraps a [github.com/paddock-sandbox/paddock/script/js.Error]. A panic fails
// the call likewise. [Call.Err] has the original.
func Func(fn any) Function {
	call, err := hostfunc.Adapt(fn)
	return Function{call: call, err: err}
}

// Sync returns a copy of f that gives the program its value directly rather than
// a promise. The program does nothing else meanwhile.
func (f Function) Sync() Function {
	f.sync = true
	return f
}

// Idempotent returns a copy of f that may be called again if a resume stopped
// while it was running. Any other function's outcome is then unknown.
func (f Function) Idempotent() Function {
	f.idempotent = true
	return f
}

// table returns the functions in the order of their names, as the worker needs them.
func (fs Functions) table() ([]protocol.Function, error) {
	if len(fs) > maxFunctions {
		return nil, fmt.Errorf("there are %d functions, and the limit is %d", len(fs), maxFunctions)
	}
	table := make([]protocol.Function, 0, len(fs))
	for name, f := range fs {
		if err := f.check(name); err != nil {
			return nil, fmt.Errorf("function %q: %w", protocol.Shorten(name, maxFunctionName), err)
		}
		table = append(table, protocol.Function{Name: name, Sync: f.sync})
	}
	slices.SortFunc(table, func(a, b protocol.Function) int { return strings.Compare(a.Name, b.Name) })
	return table, nil
}

func (f Function) check(name string) error {
	switch root, _, _ := strings.Cut(name, "."); {
	case f.err != nil:
		return f.err
	case f.call == nil:
		return errors.New("make it with script.Func")
	case len(name) > maxFunctionName || !utf8.ValidString(name):
		return fmt.Errorf("a name must be valid UTF-8 of at most %d bytes", maxFunctionName)
	case root == "" || strings.HasSuffix(name, ".") || strings.Contains(name, ".."):
		return errors.New("no part of a name may be empty")
	case protocol.Reserved(root) || root == importFunction:
		return fmt.Errorf("%s belongs to JavaScript: choose another name", root)
	}
	return nil
}

// Loader returns the source of the module with the given name. Relative
// specifiers are resolved first, so that "./lib/a.ts" in the program asks for
// "lib/a.ts". A name always satisfies [io/fs.ValidPath] and has no backslash.
//
// A module whose name ends in .js or .mjs is JavaScript, and any other
// TypeScript. Each load counts as a call of the function "import", and errors
// are treated as those of a [Func], except that the program hears of [io/fs.ErrNotExist].
type Loader func(ctx context.Context, name string) (string, error)

const importFunction = "import"
