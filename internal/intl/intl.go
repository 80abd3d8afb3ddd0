// Package intl formats numbers and dates and orders strings as ECMA-402 does in
// Node 22. It returns a RangeError where it cannot be sure of Node's answer.
//
// Options arrive validated and with their defaults filled in. The data is that
// of Unicode CLDR, written by the scripts in generate and decoded on first use.
package intl

import (
	"compress/gzip"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/script/js"
)

//go:embed data
var files embed.FS

// Part is a piece of formatted text, as formatToParts returns it.
type Part struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

// Join returns the text of parts.
func Join(parts []Part) string {
	var text strings.Builder
	for _, p := range parts {
		text.WriteString(p.Value)
	}
	return text.String()
}

func rangeError(format string, args ...any) error {
	return &js.Error{Name: "RangeError", Message: fmt.Sprintf(format, args...)}
}

// decoded holds at most one value for each embedded file.
var decoded sync.Map

func load[T any](name string, decode func([]byte, *T) error) (*T, error) {
	if v, ok := decoded.Load(name); ok {
		return v.(*T), nil
	}
	file, err := files.Open("data/" + name + ".gz")
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	reader, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	v := new(T)
	if err := decode(data, v); err != nil {
		return nil, err
	}
	decoded.Store(name, v)
	return v, nil
}

func loadJSON[T any](name string) (*T, error) {
	return load(name, func(data []byte, v *T) error { return json.Unmarshal(data, v) })
}

// pad puts zeros before digits, up to the width.
func pad(digits string, width int) string {
	return strings.Repeat("0", max(0, width-len(digits))) + digits
}
