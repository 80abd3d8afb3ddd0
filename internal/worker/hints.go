package worker

import (
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
	"github.com/paddock-sandbox/paddock/internal/source"
	"github.com/paddock-sandbox/paddock/internal/spell"
)

// listedNames is how many names a message offers.
const listedNames = 20

func (r *run) functionNames() []string {
	names := make([]string, len(r.start.Functions))
	for i, f := range r.start.Functions {
		names[i] = f.Name
	}
	return names
}

func list(names []string) string {
	if len(names) > listedNames {
		names = append(slices.Clone(names[:listedNames]), "…")
	}
	return strings.Join(names, ", ")
}

// offer says what the program can call.
func (r *run) offer() string {
	if len(r.start.Functions) == 0 {
		return "The host offers no functions."
	}
	return "The host offers: " + list(r.functionNames()) + "."
}

// missing throws only for a call, so that a program can still test for a name.
func (r *run) missing(namespace quickjs.Value, name string, calling bool) quickjs.Value {
	i := slices.IndexFunc(r.groups, func(g group) bool { return g.value.Same(namespace) })
	if i < 0 {
		return quickjs.Undefined
	}
	if calling {
		return r.vm.ThrowError("TypeError", r.noSuchFunction(r.groups[i].path, name))
	}
	if name != "then" && name != "toJSON" {
		r.lacked = [2]string{r.groups[i].path, name}
	}
	return quickjs.Undefined
}

func (r *run) noSuchFunction(path, name string) string {
	message := path + "." + name + " is not a function. "
	var members []string
	for _, f := range r.start.Functions {
		if member, ok := strings.CutPrefix(f.Name, path+"."); ok {
			members = append(members, member)
		}
	}
	if near := spell.Nearest(name, members); near != "" {
		return message + "Did you mean " + path + "." + near + "?"
	}
	if near := r.nearestFunction(name); near != "" {
		return message + "Did you mean " + near + "?"
	}
	return message + path + " has: " + list(members) + "."
}

// nearestFunction compares name with the last part of every host function's name.
func (r *run) nearestFunction(name string) string {
	names := r.functionNames()
	last := make([]string, len(names))
	for i, full := range names {
		last[i] = full[strings.LastIndexByte(full, '.')+1:]
	}
	if near := spell.Nearest(name, last); near != "" {
		return names[slices.Index(last, near)]
	}
	return ""
}

// explain improves the engine's tersest messages.
func (r *run) explain(f *failure) string {
	switch name, undefined := strings.CutSuffix(f.message, " is not defined"); {
	case f.name == "ReferenceError" && undefined:
		return r.explainUndefined(strings.Trim(name, "'"))
	case f.name == "TypeError" && f.message == "not a function":
		return r.explainNotFunction(f.stack)
	}
	return f.message
}

func (r *run) explainUndefined(name string) string {
	message := name + " is not defined"
	other := func(names []string) []string {
		return slices.DeleteFunc(names, func(s string) bool { return s == name })
	}
	near := spell.Nearest(name, other(r.vm.OwnNames(r.vm.Global())))
	if near == "" {
		near = r.nearestFunction(name)
	}
	if near == "" {
		near = spell.Nearest(name, other(source.Names(r.start.Source, 2000)))
	}
	if near != "" {
		return message + ". Did you mean " + near + "?"
	}
	return message + ". " + r.offer()
}

func (r *run) explainNotFunction(stack []quickjs.Frame) string {
	var callee string
	if mapped := r.originalStack(stack[:min(1, len(stack))]); len(mapped) > 0 {
		callee = source.Callee(source.Line(r.files[mapped[0].File].text, mapped[0].Line), mapped[0].Column)
	}
	method := callee[strings.LastIndexByte(callee, '.')+1:]
	if path, name := r.lacked[0], r.lacked[1]; path != "" && (callee == "" || method == name) {
		return r.noSuchFunction(path, name)
	}
	if callee == "" {
		return "not a function"
	}
	message := protocol.Shorten(callee, 200) + " is not a function"
	if known := r.vm.BuiltinMethods(); method != callee && !slices.Contains(known, method) {
		if near := spell.Nearest(method, known); near != "" {
			return message + ". Did you mean " + near + "?"
		}
	}
	return message
}
