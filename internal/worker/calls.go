package worker

import (
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/globals"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
)

// call is a request to the host. Its index in run.calls is its number.
type call struct {
	name     string
	stack    []quickjs.Frame
	deferred quickjs.Deferred // while pending
	pending  bool             // asynchronous and unanswered
}

// raised is an error that the worker made, recognised by its identity if the
// program lets it through.
type raised struct {
	value quickjs.Value
	cause protocol.Cause
	call  int
}

// group is a namespace, or a function that has members.
type group struct {
	path  string
	value quickjs.Value
}

// installFunctions relies on the host's sorting the names, so that a function
// comes before its members.
func (r *run) installFunctions() {
	vm := r.vm
	if len(r.start.Functions) == 0 {
		return
	}
	objects := map[string]quickjs.Value{"": vm.Global()}
	var place func(path string, v quickjs.Value)
	place = func(path string, v quickjs.Value) {
		dot := strings.LastIndexByte(path, '.')
		parent := path[:max(dot, 0)]
		if _, ok := objects[parent]; !ok {
			namespace := vm.NewNamespace()
			r.groups = append(r.groups, group{parent, namespace})
			place(parent, namespace)
		}
		objects[path] = v
		vm.Define(objects[parent], path[dot+1:], v, quickjs.Enumerable)
	}
	for i, f := range r.start.Functions {
		fn := vm.NewFunction(r.worker.callHost, i)
		if f.Name == globals.FetchFunction {
			r.installFetch(fn)
			continue
		}
		place(f.Name, fn)
		// A member with dots in its name also answers to group["a.b"].
		if root, member, _ := strings.Cut(f.Name, "."); strings.Contains(member, ".") {
			vm.Define(objects[root], member, fn.Dup(), 0)
		}
	}
	for _, f := range r.start.Functions {
		if fn, placed := objects[f.Name]; placed {
			vm.Define(fn, "name", vm.NewString(f.Name), 0) // unless a member is called that
		}
	}
	delete(objects, "")
	for _, o := range objects {
		vm.Seal(o)
	}
}

func (r *run) callHost(function int, args []quickjs.Value) quickjs.Value {
	vm, f := r.vm, r.start.Functions[function]
	encoded, err := vm.EncodeList(args, r.start.Limits.Arguments)
	if err != nil {
		return r.refuseArguments(f, err)
	}
	report := &protocol.Report{Kind: protocol.Call, Function: function, Value: encoded}
	if f.Sync {
		return r.await(r.addCall(f.Name, report))
	}
	deferred, ok := vm.NewDeferred()
	if !ok {
		return quickjs.Exception
	}
	c := &r.calls[r.addCall(f.Name, report)]
	c.deferred, c.pending = deferred, true
	r.waiting, r.loose = r.waiting+1, append(r.loose, len(r.calls)-1)
	return deferred.Promise.Dup()
}

func (r *run) refuseArguments(f protocol.Function, err *quickjs.EncodeError) quickjs.Value {
	vm := r.vm
	var thrown quickjs.Value
	switch {
	case err.TooLarge:
		r.fail(protocol.OverLimit, "the arguments of %s are larger than the limit of %d bytes", f.Name, r.start.Limits.Arguments)
	case err.Thrown:
		thrown = vm.Catch()
	default:
		index, path, _ := strings.Cut(err.Path()[1:], "]")
		n, _ := strconv.Atoi(index)
		vm.ThrowError("TypeError", f.Name+": "+cannotCross("argument "+strconv.Itoa(n+1)+path, err))
		thrown = vm.Catch()
		r.raise(thrown, protocol.Unserializable, protocol.None)
	}
	if f.Sync {
		return vm.Throw(thrown)
	}
	deferred, ok := vm.NewDeferred()
	if !ok {
		return quickjs.Exception
	}
	vm.Settle(deferred, thrown, true)
	return deferred.Promise
}

func (r *run) raise(v quickjs.Value, cause protocol.Cause, call int) {
	r.raised = append(r.raised, raised{v.Dup(), cause, call})
}

func (r *run) addCall(name string, report *protocol.Report) int {
	if len(r.calls) >= r.start.Limits.Calls {
		r.fail(protocol.OverLimit, "the program made more than the limit of %d calls", r.start.Limits.Calls)
	}
	r.send(report)
	r.calls = append(r.calls, call{name: name, stack: r.vm.Stack(4)})
	return len(r.calls) - 1
}

// await blocks the program until the host has answered a synchronous call.
func (r *run) await(id int) quickjs.Value {
	for {
		if event, ok := r.answers[id]; ok {
			delete(r.answers, id)
			v, rejected := r.outcome(event)
			if rejected {
				return r.vm.Throw(v)
			}
			return v
		}
		r.idle(id)
	}
}

func (r *run) outcome(event protocol.Event) (v quickjs.Value, rejected bool) {
	cause := protocol.Exception
	if v, rejected = r.vm.Decode(event.Value), event.Rejected; v.IsException() {
		v, rejected, cause = r.vm.Catch(), true, protocol.Unserializable
	}
	if rejected && v.IsError() {
		r.vm.SetStack(v, r.calls[event.Call].stack)
		r.raise(v, cause, event.Call)
	}
	return v, rejected
}

func (r *run) settle(event protocol.Event) {
	if event.Call >= len(r.calls) || !r.calls[event.Call].pending {
		r.fail(protocol.Diverged, "call %d was not made", event.Call+1)
	}
	v, rejected := r.outcome(event)
	deferred := r.calls[event.Call].deferred
	r.calls[event.Call].pending = false
	r.waiting--
	r.vm.Settle(deferred, v, rejected)
	if quickjs.Observed(deferred.Promise) {
		r.vm.Free(deferred.Promise)
		return
	}
	r.vm.Watch(&r.unobserved, quickjs.Watched{Promise: deferred.Promise, Number: event.Call}, quickjs.Observed)
}

// checkAwaited fails a program that returns and leaves work behind by mistake.
func (r *run) checkAwaited(main quickjs.Value) {
	const callbacks = " (forEach, filter and their like do not wait for an async callback: use for...of or Promise.all)"
	forgotten := func(stack []quickjs.Frame, what, advice string) {
		r.vm.Abort(&failure{cause: protocol.Unawaited, message: what + ": an await is missing" + advice, stack: stack, call: protocol.None})
	}
	for _, w := range r.unobserved {
		if c := r.calls[w.Number]; !quickjs.Observed(w.Promise) {
			forgotten(c.stack, "nothing awaited the call to "+c.name, "")
		}
	}
	for _, c := range r.calls {
		switch {
		case !c.pending:
		case !quickjs.Observed(c.deferred.Promise):
			forgotten(c.stack, "nothing awaited the call to "+c.name, "")
		case !quickjs.Outrun(c.deferred.Promise):
			forgotten(c.stack, "the program returned before the call to "+c.name+" had finished", callbacks)
		}
	}
	if frame, ok := r.vm.Forgotten(main); ok {
		forgotten([]quickjs.Frame{frame}, strings.TrimSpace("nothing awaited the async function "+frame.Function), callbacks)
	}
}
