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

// missing throws only if the name is needed, so that a program can still test for a name.
func (r *run) missing(namespace quickjs.Value, name string, needed bool) quickjs.Value {
	if needed && namespace.Same(r.vm.Global()) {
		return r.vm.ThrowError("ReferenceError", r.explainUndefined(name))
	}
	i := slices.IndexFunc(r.groups, func(g group) bool { return g.value.Same(namespace) })
	if i < 0 {
		return quickjs.Undefined
	}
	if needed {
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
		if alias := strings.ReplaceAll(near, "-", "_"); slices.Contains(members, alias) {
			near = alias // the other would be read as a subtraction
		}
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
	if advice, offer := instead(name); advice != "" {
		if message += ": " + advice; offer {
			message += " " + r.offer()
		}
		return message
	}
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

// instead says what takes the place of a global of Node.js or of browsers, and
// whether that is a host function.
func instead(name string) (advice string, offer bool) {
	switch name {
	case "fetch", "XMLHttpRequest", "WebSocket", "Request", "Response", "Headers", "axios":
		return "there is no network here, so call a host function.", true
	case "require", "fs", "Deno", "Bun", "__dirname", "__filename":
		return "there are no packages or files here, so use the built-in globals and the host functions.", true
	case "process":
		return "there is no process or environment here. Read the global input, print with console.log, and end with return.", false
	case "Buffer":
		return "use Uint8Array, with TextEncoder and TextDecoder for text, and toBase64, fromBase64, toHex and fromHex, or btoa and atob.", false
	case "module", "exports":
		return "give the program's value with return.", false
	case "window", "global", "self", "document":
		return "there is no browser or Node.js here. The global object is globalThis.", false
	case "setImmediate":
		return "use setTimeout or queueMicrotask.", false
	}
	return "", false
}
