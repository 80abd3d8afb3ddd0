// Package hostfunc calls ordinary Go functions with JavaScript's arguments.
package hostfunc

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/value"
)

// Func takes an array of arguments. Its value is undefined if the Go function has none.
type Func func(ctx context.Context, args value.Raw) (any, error)

// ArgumentError says why the function was not called, in words for a program's author.
type ArgumentError struct{ error }

// Adapt accepts a function with an optional context and any parameters, which
// returns a value, an error, both in that order, or nothing.
func Adapt(fn any) (Func, error) {
	v := reflect.ValueOf(fn)
	if v.Kind() != reflect.Func || v.IsNil() {
		return nil, fmt.Errorf("a function is needed, not %T(%v)", fn, fn)
	}
	t := v.Type()
	results := slices.Collect(t.Outs())
	fails := len(results) > 0 && results[len(results)-1] == reflect.TypeFor[error]()
	if fails {
		results = results[:len(results)-1]
	}
	if len(results) > 1 {
		return nil, fmt.Errorf("%v must return at most a value and an error", t)
	}
	params, first := slices.Collect(t.Ins()), 0
	if len(params) > 0 && params[0] == reflect.TypeFor[context.Context]() {
		first = 1
	}
	invoke := v.Call
	if t.IsVariadic() {
		invoke = v.CallSlice
	}
	return func(ctx context.Context, args value.Raw) (any, error) {
		in := make([]reflect.Value, len(params))
		for i, param := range params {
			in[i] = reflect.New(param).Elem()
		}
		if first == 1 {
			*in[0].Addr().Interface().(*context.Context) = ctx
		}
		if err := value.DecodeArgs(args, in[first:], t.IsVariadic()); err != nil {
			return nil, ArgumentError{err}
		}
		out := invoke(in)
		if fails && !out[len(out)-1].IsNil() {
			return nil, out[len(out)-1].Interface().(error)
		}
		if len(results) == 0 {
			return value.Raw{}, nil
		}
		return out[0].Interface(), nil
	}, nil
}
