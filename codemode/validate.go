package codemode

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/paddock-sandbox/paddock/internal/schemats"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

const schemaURL = "tool:///schema.json"

// A recursive union takes time exponential in the depth of an argument, which the
// program chooses. So every schema is given meterFormat, whose check counts steps.
const (
	meterFormat      = "paddock-meter"
	baseSteps        = 200_000
	stepsPerValue    = 50
	maxSteps         = 2_000_000
	maxArgumentDepth = 64
)

var errTooComplex = errors.New("it is too large or too deeply nested to be validated")

// A validator checks arguments against one schema, one at a time.
type validator struct {
	schema *jsonschema.Schema
	root   any // the schema's adapted text

	mu    sync.Mutex
	steps int // left for the argument under way
}

// compile returns nil for an empty schema.
func compile(schema []byte) (*validator, error) {
	if text := string(bytes.TrimSpace(schema)); text == "" || text == "null" {
		return nil, nil
	}
	if err := schemats.Check(schema); err != nil {
		return nil, err
	}
	root, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return nil, err
	}
	adapt(root)
	v := &validator{root: root}
	first := v.compileAs(jsonschema.Draft2020)
	if first == nil {
		return v, nil
	}
	// Many schemas name no draft, or the wrong one.
	if s, ok := root.(object); ok {
		delete(s, "$schema")
	}
	for _, draft := range []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7, jsonschema.Draft4} {
		if v.compileAs(draft) == nil {
			return v, nil
		}
	}
	return nil, errors.New(clip(strings.Join(strings.Fields(first.Error()), " "), 500))
}

func (v *validator) compileAs(fallback *jsonschema.Draft) error {
	c := jsonschema.NewCompiler()
	c.DefaultDraft(fallback)
	c.UseLoader(noLoader{})
	c.AssertFormat()
	c.RegisterFormat(&jsonschema.Format{Name: meterFormat, Validate: v.meter})
	err := c.AddResource(schemaURL, v.root)
	if err == nil {
		v.schema, err = c.Compile(schemaURL)
	}
	return err
}

// noLoader replaces the validator's default, which reads files.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema can refer only to its own parts")
}

// meter charges for applying a schema to instance. Its failure stops the descent.
func (v *validator) meter(instance any) error {
	v.steps--
	switch instance := instance.(type) {
	case []any:
		v.steps -= len(instance)
	case object:
		v.steps -= len(instance)
	case string:
		v.steps -= len(instance) / 256
	}
	if v.steps < 0 {
		return errTooComplex
	}
	return nil
}

// check returns what is wrong with args, or "". It judges their JSON form.
func (v *validator) check(args script.Value) string {
	data, omitted := []byte("{}"), isUndefined(args)
	var err error
	if !omitted {
		data, err = value.PlainJSON(value.Raw(args))
	}
	if e, ok := errors.AsType[*value.Error](err); ok {
		return "argument" + e.Path + ": " + e.Reason
	}
	instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	values, depth := measure(instance)
	if err != nil || depth > maxArgumentDepth {
		return fmt.Sprintf("argument: it is nested more than %d deep", maxArgumentDepth)
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	v.steps = min(baseSteps+stepsPerValue*values, maxSteps)
	failure, failed := errors.AsType[*jsonschema.ValidationError](v.schema.Validate(instance))
	switch {
	case v.steps < 0:
		return "argument: " + errTooComplex.Error()
	case !failed:
		return ""
	}
	return explainer{v.root, instance, omitted}.explain(failure)
}

func measure(instance any) (values, depth int) {
	add := func(part any) {
		n, d := measure(part)
		values, depth = values+n, max(depth, d+1)
	}
	switch instance := instance.(type) {
	case []any:
		for _, part := range instance {
			add(part)
		}
	case object:
		for _, part := range instance {
			add(part)
		}
	}
	return values + 1, depth
}

func isUndefined(v script.Value) bool { return wire.Tag(value.Raw(v).Bytes()[0]) == wire.Undefined }

// wrongArgument names the tool as the program did.
func wrongArgument(ctx context.Context, tool, reason string) error {
	call, _ := script.CallFrom(ctx)
	return &js.Error{Name: "TypeError", Message: cmp.Or(call.Function, tool) + ": " + reason}
}
