package script

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/value"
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
	call       func(ctx context.Context, args Value) (any, error)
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
	v := reflect.ValueOf(fn)
	if v.Kind() != reflect.Func || v.IsNil() {
		return Function{err: fmt.Errorf("a function is needed, not %T(%v)", fn, fn)}
	}
	t := v.Type()
	results := slices.Collect(t.Outs())
	fails := len(results) > 0 && results[len(results)-1] == reflect.TypeFor[error]()
	if fails {
		results = results[:len(results)-1]
	}
	if len(results) > 1 {
		return Function{err: fmt.Errorf("%v must return at most a value and an error", t)}
	}
	params, first := slices.Collect(t.Ins()), 0
	if len(params) > 0 && params[0] == reflect.TypeFor[context.Context]() {
		first = 1
	}
	invoke := v.Call
	if t.IsVariadic() {
		invoke = v.CallSlice
	}
	return Function{call: func(ctx context.Context, args Value) (any, error) {
		in := make([]reflect.Value, len(params))
		for i, param := range params {
			in[i] = reflect.New(param).Elem()
		}
		if first == 1 {
			*in[0].Addr().Interface().(*context.Context) = ctx
		}
		if err := value.DecodeArgs(value.Raw(args), in[first:], t.IsVariadic()); err != nil {
			return nil, argumentError{err}
		}
		out := invoke(in)
		if fails && !out[len(out)-1].IsNil() {
			return nil, out[len(out)-1].Interface().(error)
		}
		if len(results) == 0 {
			return Value{}, nil
		}
		return out[0].Interface(), nil
	}}
}

type argumentError struct{ error }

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
