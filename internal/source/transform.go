// Package source turns TypeScript into JavaScript and maps positions back.
//
// Its parser cannot be cancelled and can exhaust memory, so it is for worker
// processes only.
package source

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/evanw/esbuild/pkg/api"
)

// SyntaxError is a fault at a position in the submitted text.
type SyntaxError struct {
	Message      string
	Line, Column int // from 1; 0 if unknown
}

func (e *SyntaxError) Error() string { return e.Message }

// Output is transformed code.
type Output struct {
	Code string
	// Imports holds the declarations that [Body] took out of Code.
	Imports string
	// Reshaped says that Body gave the program a value that it did not return.
	Reshaped bool
	*Map
}

func transform(text string, typeScript bool) api.TransformResult {
	loader := api.LoaderJS
	if typeScript {
		loader = api.LoaderTS
	}
	return api.Transform(text, api.TransformOptions{
		Loader:         loader,
		Target:         api.ESNext,
		Supported:      map[string]bool{"using": false, "decorators": false, "template-literal": false},
		KeepNames:      true,
		Sourcemap:      api.SourceMapExternal,
		SourcesContent: api.SourcesContentExclude,
		LegalComments:  api.LegalCommentsNone,
		LogLevel:       api.LogLevelSilent,
	})
}

// Module transforms an ES module.
func Module(text string, typeScript bool) (*Output, *SyntaxError) {
	return finish(transform(text, typeScript), &Map{text: text})
}

// Body turns a program into the body of an async function: see reshape.
func Body(text string, typeScript bool) (*Output, *SyntaxError) {
	out, err := parseBody(text, typeScript)
	if err == nil {
		reshape(out)
	}
	return out, err
}

// parseBody allows for imports, exports and namespaces, which parse only at the
// top of a module, where return does not: so each such return passes through as
// a marked throw.
func parseBody(text string, typeScript bool) (*Output, *SyntaxError) {
	m := &Map{text: text}
	result := transform(text, typeScript)
	if at := unnamedFunction(text, result.Errors); at != nil {
		const name = " main"
		m.insertions = []insertion{{at.line, at.column, len(name)}}
		return finish(transform(text[:at.offset]+name+text[at.offset:], typeScript), m)
	}
	returns := topLevelReturns(text, result.Errors)
	if returns == nil {
		return finish(result, m)
	}
	mark := "$R"
	for strings.Contains(text, mark) {
		mark += strings.Repeat("R", len(mark))
	}
	var masked strings.Builder
	done := 0
	for _, r := range returns {
		stand := "throw " + mark
		if hasOperand(text[r.offset+len("return"):]) {
			stand += ","
		}
		masked.WriteString(text[done:r.offset] + stand)
		done = r.offset + len("return")
		m.insertions = append(m.insertions, insertion{r.line, r.column + len("return"), len(stand) - len("return")})
	}
	masked.WriteString(text[done:])
	out, err := finish(transform(masked.String(), typeScript), m)
	if err == nil {
		// Both replacements keep their width, and so the source map's columns.
		pad := strings.Repeat(" ", len(mark)-2)
		out.Code = strings.NewReplacer("throw "+mark+",", "return 0"+pad+",", "throw "+mark, "return  "+pad).Replace(out.Code)
	}
	return out, err
}

type place struct{ offset, line, column int }

func locate(text string, lineStarts []int, at *api.Location) place {
	start := lineStarts[at.Line-1]
	return place{start + at.Column, at.Line, utf16Length(text[start : start+at.Column])}
}

// unnamedFunction finds where the name belongs in a text that starts with "function (".
func unnamedFunction(text string, errors []api.Message) *place {
	if len(errors) == 0 || errors[0].Text != `Expected identifier but found "("` {
		return nil
	}
	at := locate(text, lineStarts(text), errors[0].Location)
	if before := strings.Join(strings.Fields(text[:at.offset]), " "); before != "function" && before != "async function" {
		return nil
	}
	return &at
}

func isTopLevelReturn(e api.Message) bool {
	return e.Location != nil && strings.HasPrefix(e.Text, "Top-level return cannot be used")
}

// topLevelReturns lists, in order, where the parser found such a statement.
func topLevelReturns(text string, errors []api.Message) (found []place) {
	if !slices.ContainsFunc(errors, isTopLevelReturn) {
		return nil
	}
	starts := lineStarts(text)
	for _, e := range errors {
		if isTopLevelReturn(e) {
			found = append(found, locate(text, starts, e.Location))
		}
	}
	slices.SortFunc(found, func(a, b place) int { return a.offset - b.offset })
	return slices.Compact(found)
}

// hasOperand looks at what follows a return keyword on its line.
func hasOperand(rest string) bool {
	for {
		rest = strings.TrimLeft(rest, " \t\v\f\u00a0\ufeff")
		if !strings.HasPrefix(rest, "/*") {
			first, _ := utf8.DecodeRuneInString(rest)
			return rest != "" && !strings.HasPrefix(rest, "//") && !strings.ContainsRune(";}"+lineEnds, first)
		}
		var comment string
		if comment, rest, _ = strings.Cut(rest[2:], "*/"); strings.ContainsAny(comment, lineEnds) {
			return false
		}
	}
}

func finish(result api.TransformResult, m *Map) (*Output, *SyntaxError) {
	if len(result.Errors) == 0 {
		m.encoded = result.Map
		return &Output{Code: string(result.Code), Map: m}, nil
	}
	first := result.Errors[0]
	err := &SyntaxError{Message: first.Text}
	if at := first.Location; at != nil {
		err.Line, err.Column = m.unmask(at.Line, utf16Length(at.LineText[:min(at.Column, len(at.LineText))]))
	}
	return nil, err
}
