package worker

import (
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
)

// call is a request to the host. Its index in run.calls is its number.
type call struct {
	name     string
	stack    []quickjs.Frame
	deferred quickjs.Deferred // holds the promise, and so its value, until that is observed
	state    callState
}

type callState byte

const (
	finished   callState = iota // or synchronous
	pending                     // the host has not answered
	unobserved                  // answered before anything awaited it
)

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
		fn := vm.NewFunction(r.worker.callHost, i, f.Name, 0)
		place(f.Name, fn)
		// A member with dots in its name also answers to group["a.b"].
		if root, member, _ := strings.Cut(f.Name, "."); strings.Contains(member, ".") {
			vm.Define(objects[root], member, fn.Dup(), 0)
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
	c.deferred, c.state = deferred, pending
	r.waiting++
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
	if event.Call >= len(r.calls) || r.calls[event.Call].state != pending {
		r.fail(protocol.Diverged, "call %d was not made", event.Call+1)
	}
	v, rejected := r.outcome(event)
	r.vm.Settle(r.calls[event.Call].deferred, v, rejected)
	r.waiting--
	c := &r.calls[event.Call]
	if c.state = unobserved; quickjs.Observed(c.deferred.Promise) {
		r.release(event.Call)
	} else {
		r.unobserved = append(r.unobserved, event.Call)
	}
	r.sweep()
}

func (r *run) release(id int) {
	r.calls[id].state = finished
	r.vm.Free(r.calls[id].deferred.Promise)
}

// sweep lets go of results that the program has since taken, a few at a time so
// that many unobserved calls cost linear time.
func (r *run) sweep() {
	for range min(len(r.unobserved), 4) {
		id := r.unobserved[0]
		if r.unobserved = r.unobserved[1:]; quickjs.Observed(r.calls[id].deferred.Promise) {
			r.release(id)
		} else {
			r.unobserved = append(r.unobserved, id)
		}
	}
}

// checkAwaited fails a program that returns and leaves work behind by mistake.
func (r *run) checkAwaited() {
	forgotten := func(stack []quickjs.Frame, message string) {
		r.vm.Abort(&failure{cause: protocol.Unawaited, message: message, stack: stack, call: protocol.None})
	}
	for _, c := range r.calls {
		switch {
		case c.state == finished:
		case !quickjs.Observed(c.deferred.Promise):
			forgotten(c.stack, "nothing awaited the call to "+c.name+": an await is missing")
		case c.state == pending && !quickjs.Outrun(c.deferred.Promise):
			forgotten(c.stack, "the program returned before the call to "+c.name+" had finished: an await is missing"+
				" (forEach does not wait for an async callback; use for...of or Promise.all)")
		}
	}
	for _, t := range r.timers.queue {
		if promise, ok := quickjs.ResolvedBy(t.callback); ok && !quickjs.Outrun(promise) {
			forgotten(t.stack, "the program returned before a timer's promise was settled: an await is missing")
		}
	}
}
