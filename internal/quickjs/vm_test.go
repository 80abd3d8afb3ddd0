package quickjs

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	lib "modernc.org/libquickjs"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

func newVM(t testing.TB) *VM {
	vm, err := New(32 << 20)
	if err != nil {
		t.Fatal(err)
	}
	vm.DefineMethod(vm.Global(), "copy", 1, func(_ int, _ Value, args []Value) Value {
		data, err := vm.Encode(args[0], 1<<20)
		if err != nil {
			return vm.ThrowError("Error", err.Path()+err.Reason)
		}
		if _, err := wire.Check(data, 1<<20); err != nil {
			t.Errorf("%s encodes badly: %v", vm.Inspect(args[0], 500), err)
		}
		return vm.Decode(data)
	})
	vm.DefineMethod(vm.Global(), "show", 1, func(_ int, _ Value, args []Value) Value { return vm.NewString(vm.Inspect(args[0], 2000)) })
	vm.Harden()
	vm.Snapshot()
	vm.SetLimits(32<<20, 5000)
	return vm
}

// eval returns the value of a body that does not wait, as text.
func eval(t testing.TB, vm *VM, body string) string {
	t.Helper()
	fn := vm.CompileBody("test", body)
	if fn.IsException() {
		t.Fatal(vm.Inspect(vm.Catch(), 500))
	}
	promise := vm.Call(fn, Undefined)
	defer vm.freeAll([]Value{fn, promise})
	state, v := State(promise)
	if state != Fulfilled {
		t.Fatal(vm.Inspect(v, 2000))
	}
	return vm.Inspect(v, 2000)
}

func TestResetLeavesNoTrace(t *testing.T) {
	vm := newVM(t)
	whole := span[byte](vm.heap.base, int(vm.heap.size))
	if err := vm.Reset(); err != nil {
		t.Fatal(err)
	}
	fresh := bytes.Clone(whole)
	for body, want := range map[string]error{
		`globalThis.kept = 'secret'.repeat(100)`:                 nil,
		`globalThis.kept = new Uint8Array(9e6).fill(7)`:          nil,
		`for (const a = [];;) a.push('secret'.repeat(a.length))`: ErrMemory,
	} {
		vm.SetLimits(32<<20, 5000)
		if abort := vm.Protect(func() { eval(t, vm, body) }); (abort == nil) != (want == nil) || abort != nil && !errors.Is(abort.Reason, want) {
			t.Fatalf("%s: got %v", body, abort)
		}
		if err := vm.Reset(); err != nil || !bytes.Equal(whole, fresh) || vm.tls.StackSlots() != 0 {
			t.Errorf("%s: the arena differs from a fresh one, %v", body, err)
		}
	}
}

// generator defines seeded makers of values in JavaScript.
const generator = `
let state = %d
const below = n => (state = state * 48271 %% 2147483647) %% n, pick = a => a[below(a.length)]
const many = (n, f) => Array.from({ length: below(n) }, f)
const unit = () => pick(['a', 'b', '1', '"', '\\', '/', '\n', '\t', 'é', 'ÿ', '€', '😀', '\u2028', below(9) ? 'c' : pick(['\ud800', '\udc00', '\0', '\x1f'])])
const text = () => below(20) ? many(5, unit).join('') : many(900, unit).join('') + many(900, unit).join('')
const key = () => below(12) ? pick(['a', 'b', 'id', 'é', '']) : pick([text(), '0', '7', '4294967294', '__proto__', 'toString', 'toJSON'])
const number = () => below(12) ? pick([below(100), -below(2e9), below(1e6) / 64, below(1e9) / 7, 2 ** 53, 0]) : pick([-0, NaN, -Infinity, 1e21, 1e-7, 5e-324, 1e-6])
const set = (o, k, value) => Object.defineProperty(o, k, { value, enumerable: true, writable: true, configurable: true })
function make(depth, extra, made = []) {
  const next = () => make(depth - 1, extra, made), kind = below(depth ? 10 : 5)
  if (kind < 5) return [text, number, () => pick([null, true, false]), number, () => below(3) ? text() : extra(next, made)][kind]()
  const o = kind < 7 ? [] : {}
  made.push(o)
  many(5, () => kind < 7 ? o.push(next()) : set(o, key(), next()))
  return o
}
`

func TestCopiesAreEqual(t *testing.T) {
	vm := newVM(t)
	for seed := 1; seed <= 20; seed++ {
		got := eval(t, vm, fmt.Sprintf(generator, seed*7919)+`
const extra = (_, made) => {
  const leaf = () => make(0, text), any = () => made.length ? pick(made) : leaf()
  return pick([
    any, any, () => undefined, () => BigInt(below(1e9) - 5e8) << BigInt(pick([0, 1, 2, 33, 34, 35, 66, 200])), () => -(1n << BigInt(pick([31, 32, 63, 64, 95]))),
    () => new Date(pick([0, -1, below(1e9), NaN, 8.64e15])), () => new RegExp(pick(['a+', '\\/', '']), pick(['', 'gi', 'uy'])),
    () => new Map(many(4, () => [any(), any()])), () => new Set(many(4, any)), () => set([leaf(), , any()], below(1e9) + 9, 1),
    () => new (pick([Uint8Array, Int16Array, Float16Array, Float64Array, Uint8ClampedArray]))(many(5, () => below(300))),
    () => set(new (pick([Error, TypeError]))(text(), { cause: any() }), 'code', leaf()),
  ])()
}
function same(a, b, pairs) {
  if (Object(a) !== a) return Object.is(a, b)
  if (pairs.has(a)) return pairs.get(a) === b
  pairs.set(a, b)
  const parts = o => [Object.keys(o), Object.values(o), o instanceof Map || o instanceof Set ? [...o] : [],
    o instanceof Error ? [o.message, o.cause] : o instanceof Date ? +o : o instanceof RegExp ? String(o) : Array.isArray(o) && o.length].flat(o instanceof Map ? 2 : 1)
  const [x, y] = [parts(a), parts(b)]
  return a !== b && Object.getPrototypeOf(a) === Object.getPrototypeOf(b) && x.length === y.length && x.every((v, i) => same(v, y[i], pairs))
}
for (let i = 0; i < 150; i++) { const v = make(4, extra); show(v); if (!same(v, copy(v), new Map())) return v }
return 'all equal'`)
		if got != "'all equal'" {
			t.Errorf("seed %d: the copy of %s differs", seed, got)
		}
	}
}

// A replacer or a reviver that changes nothing makes the engine do the work itself.
func TestFastJSONAgreesWithTheEngine(t *testing.T) {
	vm := newVM(t)
	for seed := 1; seed <= 20; seed++ {
		got := eval(t, vm, fmt.Sprintf(generator, seed*104729)+`
const extra = (_, made) => pick([undefined, undefined, Object.create(null), pick(made), new Date(0), [, 1], () => {}, 1n, Symbol(), { get g() { return 1 } }, Object(1), { [Symbol()]: 1 }])
const outcome = f => { try { return f() } catch (e) { return String(e) } }
const exact = v => JSON.stringify(v, (_, x) => typeof x === 'number' ? Object.is(x, -0) ? '-0' : 'n' + x : x)
for (let i = 0; i < 200; i++) {
  const v = make(3, extra), space = pick([undefined, undefined, 2, 0, 12, '\t'])
  if (below(4) === 0 && Object(v) === v) delete v.a
  let json = outcome(() => JSON.stringify(v, null, space))
  if (json !== outcome(() => JSON.stringify(v, (_, x) => x, space))) return v
  for (let j = 0; j < 4 && json; j++) {
    if (outcome(() => exact(JSON.parse(json))) !== outcome(() => exact(JSON.parse(json, (_, x) => x)))) return json
    const at = below(json.length)
    json = json.slice(0, at) + pick([...'"\\,:[]{}0-.e+ \n', '\\u00e9', '\\ud83d\\ude00', '\\u+123', 'E9', 'e999', '"a":1,', '']) + json.slice(at + below(2))
  }
}
return 'agree'`)
		if got != "'agree'" {
			t.Errorf("seed %d: they disagree on %s", seed, got)
		}
	}
}

func TestNothingLeaksWithinARun(t *testing.T) {
	vm := newVM(t)
	used := func(rounds int) uintptr {
		eval(t, vm, fmt.Sprintf(`for (let i = 0; i < %d; i++) {
			const k = 'key' + i, rows = [{ [k]: k + 'é' }, { [k]: 2n ** 99n }, [1, , k], new Map([[k, new Set([k])]]), new Error(k, { cause: /a/ }), new Date(i), new Int16Array(9)]
			rows.push(rows[0]); show(copy(rows)); k.replace(/k/g, k)
			JSON.stringify(JSON.parse('[{"' + k + '":"x"},{"' + k + '":[1.5]}]'))
			try { JSON.parse('[{"' + k + '":"x"},{"a":[k') } catch {}
			try { copy([rows, { [k]() {} }]) } catch {}
		}`, rounds))
		lib.XJS_RunGC(vm.tls, vm.rt)
		return vm.heap.used
	}
	if before, after := used(100), used(3000); after > before+16<<10 {
		t.Errorf("the heap went from %d to %d bytes", before, after)
	}
}

// FuzzDecode gives the engine any valid value, and expects it to come back.
func FuzzDecode(f *testing.F) {
	vm := newVM(f)
	for _, source := range []string{`return [{a: 1}, {a: 'é'}, , -5n, new Date(1), /a/g]`, `const m = new Map(); return m.set(m, [new Error('x', {cause: m}), new Int16Array(1), new Set([1])])`} {
		_, v := State(vm.Call(vm.CompileBody("seed", source), Undefined))
		data, _ := vm.Encode(v, 1000)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := wire.Check(data, 1<<16); err != nil || current != vm {
			t.Skip()
		}
		if err := vm.Reset(); err != nil {
			t.Fatal(err)
		}
		v := vm.Decode(data)
		if v.IsException() {
			return
		}
		once, err := vm.Encode(v, 1<<20)
		if err != nil { // a field can shadow what an error is made of
			return
		}
		if _, err := wire.Check(once, 1<<20); err != nil {
			t.Fatal(err)
		}
		if twice, err := vm.Encode(vm.Decode(once), 1<<20); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%x became %x, %v", once, twice, err)
		}
		lib.XJS_RunGC(vm.tls, vm.rt)
	})
}
