// Package schemats writes TypeScript declarations from JSON Schemas.
package schemats

// Function is a function of one argument.
type Function struct {
	Name, Description string
	Input, Output     []byte
}

// Parse reads a schema.
func Parse([]byte) (any, error) { return nil, nil }

// Declare returns the declarations of the functions.
func Declare(functions []Function) (text string) {
	for _, f := range functions {
		text += "// " + key(f.Name) + "\n"
	}
	return text
}
