package globals

import _ "embed"

//go:embed intl.ts
var intlSource string

var intlFunctions = map[string]any{}

var intlBindings = []Binding{}
