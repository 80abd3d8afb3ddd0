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

type patternSet struct {
	function, variable, keyword, generated, callable, inert, renamed, branchEnd, object *regexp.Regexp
}

var patterns = sync.OnceValue(func() patternSet {
	return patternSet{
		function:  regexp.MustCompile(`^\s*(?:async )?function\*? ([\w$]+)\(`),
		variable:  regexp.MustCompile(`^\s*(?:const|let|var) ([\w$]+) = `),
		keyword:   regexp.MustCompile(`^(?:[{; ]|[\w$]+:|(?:const|let|var|class|if|else|for|while|do|switch|try|throw|return|with|debugger|break|continue)[^\w$])`),
		generated: regexp.MustCompile(`^(?:var )?__[a-zA-Z]+\d*(?:\(| = )`),
		callable:  regexp.MustCompile(`^(?:async |\(|[\w$]+;)`),
		inert:     regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[^.]\.[\w$]+|[{,]\s+[\w$]+:`),
		renamed:   regexp.MustCompile(`([\w$]+) as default\b`),
		branchEnd: regexp.MustCompile(`^\}(?:\n| else | catch | finally )`),
		object:    regexp.MustCompile(`^\{\n  (?:[\w$]+(?:, [\w$]+)*|[\w$]+: [^;\n]+);\n\}\n$`),
	}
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
	last := lastToRun(own)
	switch {
	case last == nil:
	case p.object.MatchString(last.text): // it parses as a block, but is meant as { a, b }
		last.text = strings.Replace(last.text, ";", "", 1)
		s.prefix(last, "return ")
	case p.callable.MatchString(last.text):
		s.prefix(last, "var "+entry+" = ")
		return entry
	default:
		s.keepValue(last)
	}
	return ""
}

// lastToRun skips function declarations, which are hoisted.
func lastToRun(list []*statement) *statement {
	for _, st := range slices.Backward(list) {
		if p := patterns(); !p.function.MatchString(st.text) && !p.generated.MatchString(st.text) {
			return st
		}
	}
	return nil
}

// keepValue returns the value of st, or of the last statement in each braced
// branch if st is an if or a try. Nothing follows those but a finally block.
func (s *shaper) keepValue(st *statement) {
	if !patterns().keyword.MatchString(st.text) {
		s.prefix(st, "return ")
	}
	if !strings.HasPrefix(st.text, "if (") && !strings.HasPrefix(st.text, "try {") {
		return
	}
	lines, opened := slices.Collect(strings.Lines(st.text)), 0
	for i, line := range lines {
		if line[0] == ' ' {
			continue
		}
		if patterns().branchEnd.MatchString(line) && opensBranch(lines[opened]) {
			s.keepValueOfBlock(lines[opened+1:i], st.line+opened+1)
		}
		opened = i
	}
	st.text = strings.Join(lines, "")
}

// opensBranch reports whether the brace that ends line is a branch's own. In
// doubt it says no: a return in the body of a loop would cut the loop short.
func opensBranch(line string) bool {
	others := []string{"} finally", "for (", "for await (", "while (", "do {", "switch (", "function", "=> {", "class ", ": {"}
	starts := []string{"if (", "try {", "} else ", "} catch ", "else "}
	return strings.HasSuffix(line, "{\n") && slices.ContainsFunc(starts, func(s string) bool { return strings.HasPrefix(line, s) }) &&
		!slices.ContainsFunc(others, func(s string) bool { return strings.Contains(line, s) })
}

// keepValueOfBlock rewrites lines, which start at the given line number, in place.
func (s *shaper) keepValueOfBlock(lines []string, number int) {
	const indent = "  "
	var outdented strings.Builder
	for _, line := range lines {
		outdented.WriteString(strings.TrimPrefix(line, indent))
	}
	var list []*statement
	for _, st := range statements(outdented.String()) {
		list = append(list, &statement{st.line + number - 1, st.text})
	}
	if last := lastToRun(list); last != nil {
		s.keepValue(last)
		for i, line := range slices.Collect(strings.Lines(last.text)) {
			lines[last.line-number+i] = indent + line
		}
	}
}

func (s *shaper) prefix(st *statement, text string) {
	st.text = text + st.text
	s.out.prefixes, s.out.Reshaped = append(s.out.prefixes, insertion{line: st.line, width: len(text)}), true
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
