package source

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file works on what the parser printed, never on submitted text. There a
// top-level statement starts a line, all within it is indented or closes a
// bracket, and no literal spans lines.

type statement struct {
	line int // from 1
	text string
}

func statements(code string) (list []statement) {
	number, start, offset, ended := 0, 0, 0, true
	for line := range strings.Lines(code) {
		if number++; ended && !strings.ContainsRune(" }])\n", rune(line[0])) || len(list) == 0 {
			list, start = append(list, statement{line: number}), offset
		}
		offset += len(line)
		list[len(list)-1].text = code[start:offset]
		ended = strings.HasSuffix(line, ";\n") || strings.HasSuffix(line, "}\n")
	}
	return list
}

var patterns = sync.OnceValue(func() (p struct{ function, variable, keyword, generated, callable, inert, renamed *regexp.Regexp }) {
	p.function = regexp.MustCompile(`^\s*(?:async )?function\*? ([\w$]+)\(`)
	p.variable = regexp.MustCompile(`^\s*(?:const|let|var) ([\w$]+) = `)
	p.keyword = regexp.MustCompile(`^\s*(?:[{;]|[\w$]+:|(?:const|let|var|class|if|else|for|while|do|switch|try|throw|return|with|debugger|break|continue)(?:[^\w$]))`)
	p.generated = regexp.MustCompile(`^(?:var )?__[a-zA-Z]+\d*(?:\(| = )`)
	p.callable = regexp.MustCompile(`^(?:async |\(|[\w$]+;)`)
	p.inert = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[^.]\.[\w$]+|[{,]\s+[\w$]+:`)
	p.renamed = regexp.MustCompile(`([\w$]+) as default\b`)
	return p
})

// entry names the value that a program's last statement or default export stands for.
const entry = "$paddock"

// shaper turns a module-like program into a function's body.
type shaper struct {
	list    []statement
	out     *Output
	exports string // the name of the default export
}

// reshape moves imports out, drops exports, and gives a value to a program that
// returns none: that of its default export, of a main or lone function that
// nothing calls, or else of its last expression. Functions are called with the input.
func reshape(out *Output) {
	s := shaper{list: statements(out.Code), out: out}
	for i := range s.list {
		s.unwrap(&s.list[i])
	}
	tail := ""
	if name := s.entryPoint(); name != "" {
		tail = "return typeof " + name + ` === "function" ? ` + name + "(globalThis.input) : " + name + ";\n"
		out.Reshaped = true
	}
	var code strings.Builder
	for _, st := range s.list {
		code.WriteString(st.text)
	}
	out.Code = code.String() + tail
}

func (s *shaper) unwrap(st *statement) {
	blank := func(n int) {
		st.text = strings.Map(func(r rune) rune {
			if r == '\n' {
				return r
			}
			return ' '
		}, st.text[:n]) + st.text[n:]
	}
	const exportDefault = "export default "
	switch p, text := patterns(), st.text; {
	case strings.HasPrefix(text, "import "):
		s.out.Imports += text
		blank(len(text))
	case strings.HasPrefix(text, exportDefault):
		if m := p.function.FindStringSubmatch(text[len(exportDefault):]); m != nil {
			s.exports = m[1]
			blank(len(exportDefault))
		} else {
			s.exports, st.text = entry, "var "+entry+" = "+text[len(exportDefault):]+";" // of the same width
		}
	case strings.HasPrefix(text, "export {") && strings.HasSuffix(text, "};\n"):
		if m := p.renamed.FindStringSubmatch(text); m != nil {
			s.exports = m[1]
		}
		blank(len(text))
	case strings.HasPrefix(text, "export ") && !strings.ContainsRune("{*", rune(text[len("export ")])):
		blank(len("export "))
	}
}

func declared(st statement) (name string, isFunction bool) {
	if m := patterns().function.FindStringSubmatch(st.text); m != nil {
		return m[1], true
	}
	if m := patterns().variable.FindStringSubmatch(st.text); m != nil {
		// The parser wraps a function or class that takes a variable's name.
		return m[1], strings.HasPrefix(st.text[len(m[0]):], "/* @__PURE__ */ __name")
	}
	return "", false
}

// entryPoint returns what to call or return at the end, or "". It may instead
// make the last statement a return.
func (s *shaper) entryPoint() string {
	p := patterns()
	var own []*statement
	var functions []string
	for i := range s.list {
		if st := &s.list[i]; strings.TrimSpace(st.text) != "" && !p.generated.MatchString(st.text) {
			own = append(own, st)
			if name, isFunction := declared(*st); isFunction {
				functions = append(functions, name)
			}
		}
	}
	switch {
	case s.exports != "" && (!slices.Contains(functions, s.exports) || !mentioned(own, s.exports)):
		return s.exports
	case slices.Contains(functions, "main") && !mentioned(own, "main"):
		return "main"
	case len(own) == 1 && len(functions) == 1:
		return functions[0]
	}
	for _, last := range slices.Backward(own) {
		switch {
		case p.function.MatchString(last.text): // hoisted, so not the last to run
			continue
		case p.keyword.MatchString(last.text) || last.text[0] == ' ':
		case p.callable.MatchString(last.text):
			s.prefix(last, "var "+entry+" = ")
			return entry
		default:
			s.prefix(last, "return ")
		}
		break
	}
	return ""
}

func (s *shaper) prefix(st *statement, text string) {
	st.text = text + st.text
	s.out.prefixed, s.out.Reshaped = insertion{line: st.line, width: len(text)}, true
}

// mentioned reports whether any statement but its declaration may use the
// variable name. In doubt it says yes: calling a function twice repeats effects.
func mentioned(list []*statement, name string) bool {
	return slices.ContainsFunc(list, func(st *statement) bool {
		if declares, _ := declared(*st); declares == name || !strings.Contains(st.text, name) {
			return false
		}
		return slices.Contains(Names(patterns().inert.ReplaceAllString(st.text, " "), len(st.text)), name)
	})
}
