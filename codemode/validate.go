package codemode

import (
	"context"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

type validator struct{}

func compile([]byte) (*validator, error) { return nil, nil }

func (*validator) check(script.Value) string { return "" }

func wrongArgument(_ context.Context, name, reason string) error {
	return &js.Error{Name: "TypeError", Message: name + ": " + reason}
}
