package quickjs

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	lib "modernc.org/libquickjs"
)

// MaxFrames is how many frames of a stack are reported.
const MaxFrames = 12

// Frame is a position in compiled code. Lines and columns count from 1,
// columns in code points.
type Frame struct {
	Function, File string
	Line, Column   int
}

func (f Frame) String() string {
	if f.Function == "" {
		return fmt.Sprintf("    at %s:%d:%d", f.File, f.Line, f.Column)
	}
	return fmt.Sprintf("    at %s (%s:%d:%d)", f.Function, f.File, f.Line, f.Column)
}

// errorClasses is in the order of the engine's table of prototypes.
var errorClasses = []string{"EvalError", "RangeError", "ReferenceError", "SyntaxError", "TypeError", "URIError", "", "AggregateError"}

// NewError returns an error of the built-in class with that name, or else an
// Error whose name is name.
func (vm *VM) NewError(name, message string) Value {
	proto := vm.classProto(lib.EJS_CLASS_ERROR)
	class := slices.Index(errorClasses, name)
	builtin := class >= 0 && name != ""
	if builtin {
		proto = Value(vm.context().Fnative_error_proto[class])
	}
	e := Value(lib.XJS_NewObjectProtoClass(vm.tls, vm.ctx, proto.c(), lib.EJS_CLASS_ERROR))
	vm.define(e, lib.EJS_ATOM_message, vm.NewString(message), Configurable|Writable)
	if !builtin && name != "Error" {
		vm.define(e, lib.EJS_ATOM_name, vm.NewString(name), Configurable|Writable)
	}
	return e
}

// SetStack makes stack the stack property of the error e.
func (vm *VM) SetStack(e Value, stack []Frame) {
	var text strings.Builder
	for _, f := range stack {
		text.WriteString(f.String() + "\n")
	}
	vm.define(e, lib.EJS_ATOM_stack, vm.NewString(text.String()), Configurable|Writable)
}

// Throw takes v, throws it, and returns [Exception].
func (vm *VM) Throw(v Value) Value { return Value(lib.XJS_Throw(vm.tls, vm.ctx, v.c())) }

// ThrowError throws a new error from the present position.
func (vm *VM) ThrowError(name, message string) Value {
	e := vm.NewError(name, message)
	vm.SetStack(e, vm.Stack(MaxFrames))
	return vm.Throw(e)
}

// Catch returns the value that the last [Exception] stood for.
func (vm *VM) Catch() Value {
	vm.checkInterrupt()
	return Value(lib.XJS_GetException(vm.tls, vm.ctx))
}

// ErrorText returns the name and message of e, each cut soon after limit
// bytes, without running program code.
func (vm *VM) ErrorText(e Value, limit int) (name, message string) {
	return Text(peek(e, lib.EJS_ATOM_name), limit), Text(peek(e, lib.EJS_ATOM_message), limit)
}

// IsEngineLimit reports whether the engine threw v on reaching a limit, such as
// the depth of calls. Such errors have a prototype of their own, which a
// program can obtain only by reaching a limit.
func (vm *VM) IsEngineLimit(v Value) bool {
	return v.IsError() && protoOf(v).Same(Value(vm.context().Fnative_error_proto[lib.EJS_INTERNAL_ERROR]))
}

// ErrorStack reads the stack property of e, which the program may have changed.
func (vm *VM) ErrorStack(e Value) []Frame {
	var stack []Frame
	for line := range strings.Lines(Text(peek(e, lib.EJS_ATOM_stack), 16<<10)) {
		if f, ok := parseFrame(line); ok && len(stack) < MaxFrames {
			stack = append(stack, f)
		}
	}
	return stack
}

func parseFrame(line string) (f Frame, ok bool) {
	place, ok := strings.CutPrefix(strings.TrimSpace(line), "at ")
	if !ok {
		return f, false
	}
	if name, rest, named := strings.Cut(place, " ("); named {
		f.Function, place = strings.TrimPrefix(name, "<anonymous>"), strings.TrimSuffix(rest, ")")
	}
	for _, field := range []*int{&f.Column, &f.Line} {
		colon := strings.LastIndexByte(place, ':')
		n, err := strconv.Atoi(place[colon+1:])
		if colon < 0 || err != nil || n < 1 {
			return f, false
		}
		*field, place = n, place[:colon]
	}
	f.File = place
	return f, true
}

// bytecodeOf returns the code of a function, or nil for a built-in one.
func bytecodeOf(fn Value) *lib.TJSFunctionBytecode {
	switch fn.class() {
	case lib.EJS_CLASS_BYTECODE_FUNCTION, lib.EJS_CLASS_GENERATOR_FUNCTION,
		lib.EJS_CLASS_ASYNC_FUNCTION, lib.EJS_CLASS_ASYNC_GENERATOR_FUNCTION:
		return at[lib.TJSFunctionBytecode](*payload[uintptr](fn.ptr()))
	}
	return nil
}

// Stack returns up to limit frames of the running program, innermost first. It
// only reads, so it can be called in the middle of an allocation.
func (vm *VM) Stack(limit int) []Frame {
	if vm.rt == 0 {
		return nil
	}
	var stack []Frame
	for p := vm.runtime().Fcurrent_stack_frame; p != 0 && len(stack) < limit; p = at[lib.TJSStackFrame](p).Fprev_frame {
		frame := at[lib.TJSStackFrame](p)
		if code := bytecodeOf(Value(frame.Fcur_func)); code != nil && code.Fdebug.Fpc2line_buf != 0 {
			stack = append(stack, vm.frame(code, frame.Fcur_pc-code.Fbyte_code_buf-1))
		}
	}
	return stack
}

func (vm *VM) frame(code *lib.TJSFunctionBytecode, offset uintptr) Frame {
	f := Frame{File: vm.atomName(Atom(code.Fdebug.Ffilename))}
	if code.Ffunc_name != 0 {
		f.Function = vm.atomName(Atom(code.Ffunc_name))
	}
	f.Line, f.Column = position(code, offset)
	return f
}

// position looks an instruction up in a function's table of positions: the
// function's own line and column, then steps of offset, line and column. A
// frame that has recorded no offset yet gets the function's own position.
func position(code *lib.TJSFunctionBytecode, offset uintptr) (line, column int) {
	table := span[byte](code.Fdebug.Fpc2line_buf, int(code.Fdebug.Fpc2line_len))
	next := func() int {
		v, n := binary.Uvarint(table)
		table = table[max(n, min(1, len(table))):]
		return int(v)
	}
	signed := func() int { v := next(); return v>>1 ^ -(v & 1) }
	line, column = next()+1, next()+1
	for pc := 0; len(table) > 0 && offset < uintptr(code.Fbyte_code_len); {
		var lines int
		step := int(table[0])
		if table = table[1:]; step == 0 {
			pc += next()
			lines = signed()
		} else {
			pc += (step - 1) / lib.MPC2LINE_RANGE
			lines = (step-1)%lib.MPC2LINE_RANGE - 1
		}
		if uintptr(pc) > offset {
			break
		}
		line, column = line+lines, column+signed()
	}
	return line, column
}
