package worker

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
	"github.com/paddock-sandbox/paddock/internal/source"
)

// mainFile names the submitted text in stacks. No module can have this name.
const mainFile = "<script>"

// file relates compiled code to the text that it came from.
type file struct {
	text   string
	prefix int         // characters put before the first line
	origin *source.Map // nil if the text was compiled as it is
}

// launch starts the program. Once promise is fulfilled, result borrows its value.
func (r *run) launch() (promise quickjs.Value, result func() quickjs.Value) {
	vm := r.vm
	fn, code, imports := r.compileMain()
	if imports == "" {
		promise = vm.Call(fn, quickjs.Undefined)
		result = func() quickjs.Value { _, v := quickjs.State(promise); return v }
	} else {
		r.files[mainFile].prefix = len(quickjs.ModuleBodyPrefix)
		module, ok := vm.CompileModuleBody(mainFile, code, imports)
		if !ok {
			r.unlinked(vm.Catch())
		}
		promise = vm.Evaluate(module)
		result = func() quickjs.Value { return vm.Returned(module) }
	}
	if promise.IsException() {
		r.unlinked(vm.Catch())
	}
	return promise, result
}

// unlinked fails a run whose program could not start.
func (r *run) unlinked(thrown quickjs.Value) {
	if name, _ := r.vm.ErrorText(thrown, 100); name == "SyntaxError" {
		r.vm.Abort(r.engineSyntax(thrown))
	}
	r.uncaught(thrown, "")
}

// compileMain looks for the program in what was submitted.
func (r *run) compileMain() (fn quickjs.Value, code, imports string) {
	text := source.Strip(r.start.Source)
	var first *failure
	if !source.SurelyMarkdown(text) {
		if fn, code, imports, first = r.compileText(text); first == nil {
			return fn, code, imports
		}
	}
	program, err := source.Unfence(text)
	r.files = map[string]*file{mainFile: {text: text}}
	switch {
	case err != nil:
		first = syntaxFailure(err)
	case program != text || first == nil:
		fn, code, imports, first = r.compileText(program)
	}
	if first != nil {
		r.vm.Abort(first)
	}
	return fn, code, imports
}

func syntaxFailure(err *source.SyntaxError) *failure {
	return &failure{cause: protocol.Syntax, name: "SyntaxError", message: err.Message, call: protocol.None,
		place: &quickjs.Frame{File: mainFile, Line: err.Line, Column: err.Column}}
}

// compileText keeps the parser, which costs more than a whole small run, off the
// path of plain JavaScript that returns its value.
func (r *run) compileText(text string) (fn quickjs.Value, code, imports string, _ *failure) {
	main := &file{text: text, prefix: len(quickjs.BodyPrefix)}
	r.files = map[string]*file{mainFile: main}
	typeScript := r.start.Language != protocol.JavaScript

	fn = quickjs.Exception
	if r.start.Language != protocol.TypeScript {
		if fn = r.vm.CompileBody(mainFile, text); !fn.IsException() {
			if typeScript = typeScript && source.HasTypeArguments(text); !typeScript && !quickjs.MayReturnNothing(fn) {
				return fn, "", "", nil
			}
		} else if f := r.engineSyntax(r.vm.Catch()); f.cause == protocol.OverLimit {
			r.vm.Abort(f)
		}
	}
	out, err := source.Body(text, typeScript)
	switch {
	case !fn.IsException() && (err != nil || !typeScript && !out.Reshaped):
		return fn, "", "", nil
	case err != nil:
		return fn, "", "", syntaxFailure(err)
	}
	r.vm.Free(fn)
	main.origin = out.Map
	if fn = r.vm.CompileBody(mainFile, out.Code); fn.IsException() {
		r.vm.Abort(r.engineSyntax(r.vm.Catch()))
	}
	return fn, out.Code, out.Imports, nil
}

func (r *run) engineSyntax(thrown quickjs.Value) *failure {
	defer r.vm.Free(thrown)
	_, message := r.vm.ErrorText(thrown, protocol.MaxText)
	f := &failure{cause: protocol.Syntax, name: "SyntaxError", message: message, stack: r.vm.ErrorStack(thrown), call: protocol.None}
	if message == "stack overflow" {
		f.cause, f.message = protocol.OverLimit, "the source is nested too deeply"
	}
	return f
}

// moduleName resolves a relative specifier. It returns "" for a name that a
// loader backed by a folder could take for a way out of it.
func moduleName(importer, specifier string) string {
	name := specifier
	if strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../") {
		name = path.Join(path.Dir(importer), name)
	}
	if !protocol.ValidModuleName(name) {
		return ""
	}
	return name
}

func (r *run) importModule(importer, specifier string) (name, code string, ok bool) {
	refuse := func(class, format string, args ...any) (string, string, bool) {
		r.vm.ThrowError(class, fmt.Sprintf(format, args...))
		return "", "", false
	}
	quoted := fmt.Sprintf("%q", protocol.Shorten(specifier, 200))
	if !r.start.Loader {
		return refuse("TypeError", "cannot import %s: there are no modules here, so use the built-in globals and the host functions. %s", quoted, r.offer())
	}
	if name = moduleName(importer, specifier); name == "" {
		return refuse("TypeError", "cannot import %s: a module's name must be relative and stay below the root", quoted)
	}
	if code, ok = r.modules[name]; ok {
		return name, code, true
	}
	loaded := r.await(r.addCall("import", &protocol.Report{Kind: protocol.Import, Text: name}))
	if loaded.IsException() {
		return "", "", false
	}
	code = quickjs.Text(loaded, 1<<31)
	r.vm.Free(loaded)
	f := &file{text: code}
	r.files[name] = f
	if !slices.Contains([]string{".js", ".mjs"}, path.Ext(name)) {
		out, err := source.Module(code, true)
		if err != nil {
			return refuse("SyntaxError", "%s (%s:%d:%d)", err.Message, name, err.Line, err.Column)
		}
		code, f.origin = out.Code, out.Map
	}
	if r.modules == nil {
		r.modules = map[string]string{}
	}
	r.modules[name] = code
	return name, code, true
}
