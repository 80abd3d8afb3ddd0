package codemode

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
)

// maxValueBytes only stops a runaway encoding. A run has limits of its own.
const maxValueBytes = 1 << 30

// Func returns a tool that calls fn, with schemas derived from In and Out. Values
// convert as for [script.Func]: time.Time is a Date, []byte a Uint8Array and
// *big.Int a bigint. Use struct{} for In if there is no argument.
//
// Fields are named by their json tags, and described by their jsonschema tags:
//
//	ID string `json:"id" jsonschema:"The order's number."`
//
// A field of In is required unless it is a pointer, or is tagged omitempty or
// omitzero. A type that marshals itself as JSON is declared as any. Set the tool's
// InputSchema or OutputSchema to say more.
func Func[In, Out any](name, description string, fn func(context.Context, In) (Out, error)) Tool {
	tool := Tool{
		Name: name, Description: description,
		InputSchema: schemaFor(reflect.TypeFor[In](), true), OutputSchema: schemaFor(reflect.TypeFor[Out](), false),
	}
	if fn == nil {
		return tool // New reports it
	}
	tool.Call = func(ctx context.Context, args script.Value) (script.Value, error) {
		var in In
		if err := decodeArgument(args, reflect.ValueOf(&in).Elem()); err != nil {
			return script.Value{}, wrongArgument(ctx, name, strings.Replace(err.Error(), "argument 1", "argument", 1))
		}
		out, err := fn(ctx, in)
		if err != nil {
			return script.Value{}, err
		}
		result, _, err := value.Encode(out, maxValueBytes)
		if err != nil {
			return script.Value{}, fmt.Errorf("the result of %s: %w", name, err)
		}
		return script.Value(result), nil
	}
	return tool
}

// decodeArgument stores args in dst as strictly as package script does. A struct
// or a map that was left out is empty, as it was for validation.
func decodeArgument(args script.Value, dst reflect.Value) error {
	t := dst.Type()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	arguments := []any{args}
	if isUndefined(args) && (t.Kind() == reflect.Map || t.Kind() == reflect.Struct && !t.ConvertibleTo(valueType)) {
		arguments[0] = object{}
	}
	raw, _, err := value.Encode(arguments, maxValueBytes)
	if err != nil {
		return err
	}
	return value.DecodeArgs(raw, []reflect.Value{dst}, false)
}
