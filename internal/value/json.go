package value

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// printBudget bounds what repeated references and holes add to printed JSON,
// and separately the paths of Refs: 4 MiB plus 8 times the input's size.
var printBudget = budget{base: 4 << 20, perByte: 8}

// JSON returns the display form of r, which is always valid JSON. Plain data
// is plain JSON, a BigInt is an exact number, and anything else is an object
// with a "$type".
//
// A cycle is closed by {"$type":"Ref","path":"$.a[0]"}. Other repeated
// references are expanded, unless that passes the budget or [wire.MaxDepth],
// in which case every repeat is a Ref. Once paths have used up their own
// budget, a Ref's path is "…".
func JSON(r Raw) []byte {
	w, paths := newWalker(r, printBudget), newWalker(r, printBudget)
	p := printer{walker: &w, paths: &paths}
	if p.value() != nil {
		w, paths = newWalker(r, budget{base: math.MaxInt64}), newWalker(r, printBudget)
		p = printer{walker: &w, paths: &paths, once: true, out: p.out[:0]}
		_ = p.value() // only expansion can fail
	}
	return p.out
}

// PlainJSON returns r as JSON.stringify would, except that a BigInt is an
// exact number, a Set an array, a Map with string keys an object, a Uint8Array
// base64, and undefined alone null. What JSON cannot hold is an [*Error].
func PlainJSON(r Raw) ([]byte, error) {
	w := newWalker(r, printBudget)
	p := printer{walker: &w, plain: true}
	if err := p.value(); err != nil {
		return nil, err.finish("")
	}
	return p.out, nil
}

type printer struct {
	*walker
	out     []byte
	charged int  // how much of out has been accounted for
	plain   bool // print for PlainJSON
	once    bool // print every repeat as a Ref

	trail  []stop         // the steps to the position, unless plain
	places map[int]*place // Shared values under way or, if once, ever begun
	paths  *walker        // holds the budget for paths
}

// A place is a path, linked from its end. The root is nil.
type place struct {
	parent *place
	step   step
}

// A stop is a step of the trail, and its place once a Shared value needs that.
type stop struct {
	step  step
	place *place
}

func (p *printer) here() *place {
	var at *place
	i := len(p.trail)
	for ; i > 0; i-- {
		if at = p.trail[i-1].place; at != nil {
			break
		}
	}
	for ; i < len(p.trail); i++ {
		at = &place{parent: at, step: p.trail[i].step}
		p.trail[i].place = at
	}
	return at
}

func (at *place) append(path []byte) []byte {
	if at == nil {
		return append(path, '$')
	}
	return at.step.append(at.parent.append(path))
}

func (p *printer) print(s string)    { p.out = append(p.out, s...) }
func (p *printer) quote(text []byte) { p.out = appendQuoted(p.out, text) }

// comma separates a part from the one before it, if any.
func (p *printer) comma() {
	if last := p.out[len(p.out)-1]; last != '[' && last != '{' {
		p.print(",")
	}
}

// part prints the next value, which lies under the given steps.
func (p *printer) part(steps ...step) *Error {
	depth := len(p.trail)
	if !p.plain {
		for _, s := range steps {
			p.trail = append(p.trail, stop{step: s})
		}
	}
	if err := p.value(); err != nil {
		return err.in(steps...)
	}
	p.trail = p.trail[:depth]
	return nil
}

func (p *printer) value() *Error { return p.visit(p.direct) }

// settle charges for the latest output, if a reference caused it.
func (p *printer) settle() *Error {
	added := len(p.out) - p.charged
	p.charged = len(p.out)
	if p.following == 0 {
		return nil
	}
	return p.spend(int64(added) + visitCost/2)
}

func (p *printer) direct() *Error {
	at := p.Pos
	tag, shared := p.peek()
	if shared {
		if first, ok := p.places[at]; ok {
			return p.ref(first)
		}
		put(&p.places, at, p.here())
		if !p.once {
			defer delete(p.places, at)
		}
	}
	p.Pos++
	var err *Error
	if isContainer(tag) {
		err = p.container(tag, at)
	} else {
		err = p.leaf(tag, at)
	}
	if err != nil {
		return err
	}
	return p.settle()
}

func (p *printer) ref(to *place) *Error {
	if p.plain {
		return failf("a cycle has no JSON form")
	}
	if p.paths.left < 0 {
		p.print(`{"$type":"Ref","path":"…"}`)
		return nil
	}
	path := to.append(nil)
	p.print(`{"$type":"Ref","path":`)
	p.quote(path)
	p.print("}")
	if err := p.paths.spend(int64(len(path))); !p.once {
		return err
	}
	return nil
}

func (p *printer) noForm(at int) *Error { return failf("%s has no JSON form", describe(p.Buf, at)) }

func (p *printer) leaf(tag wire.Tag, at int) (err *Error) {
	switch tag {
	case wire.Undefined:
		if p.plain {
			p.print("null")
		} else {
			p.print(`{"$type":"undefined"}`)
		}
	case wire.Null:
		p.print("null")
	case wire.False:
		p.print("false")
	case wire.True:
		p.print("true")
	case wire.Int:
		p.out = strconv.AppendInt(p.out, p.Varint(), 10)
	case wire.Float:
		return p.float(at)
	case wire.String:
		p.quote(p.Bytes())
	case wire.BigInt:
		p.out, err = p.decimal(p.out)
	case wire.Date:
		return p.instant(at)
	case wire.Binary:
		return p.binary(at)
	case wire.RegExp:
		if p.plain {
			return p.noForm(at)
		}
		p.print(`{"$type":"RegExp","source":`)
		p.quote(p.Bytes())
		p.print(`,"flags":`)
		p.quote(p.Bytes())
		p.print("}")
	}
	return err
}

func (p *printer) float(at int) *Error {
	switch f := p.Double(); {
	case f == 0 && (p.plain || !math.Signbit(f)):
		p.print("0")
	case f != 0 && isFinite(f):
		p.out = appendNumber(p.out, f)
	case p.plain:
		return p.noForm(at)
	default:
		p.print(`{"$type":"Number","value":"`)
		p.out = appendNumber(p.out, f)
		p.print(`"}`)
	}
	return nil
}

func (p *printer) instant(at int) *Error {
	switch t, valid := p.date(); {
	case p.plain && valid:
		p.out = appendDate(p.out, t)
	case p.plain:
		return p.noForm(at)
	case valid:
		p.print(`{"$type":"Date","value":`)
		p.out = append(appendDate(p.out, t), '}')
	default:
		p.print(`{"$type":"Date","value":null}`)
	}
	return nil
}

func (p *printer) binary(at int) *Error {
	kind := wire.Kind(p.Byte())
	if !p.plain {
		p.print(`{"$type":"` + kind.String() + `","base64":`)
		defer p.print("}")
	} else if kind != wire.Uint8Array {
		return p.noForm(at)
	}
	p.out = append(base64.StdEncoding.AppendEncode(append(p.out, '"'), p.Bytes()), '"')
	return nil
}

func (p *printer) container(tag wire.Tag, at int) *Error {
	if err := p.enter(); err != nil {
		return err
	}
	defer p.leave()
	switch {
	case tag == wire.Array, tag == wire.Set && p.plain:
		return p.list()
	case tag == wire.Set:
		p.print(`{"$type":"Set","values":`)
		defer p.print("}")
		return p.list(key("values"))
	case tag == wire.Map && p.plain:
		return p.plainMap()
	case tag == wire.Map:
		return p.entries()
	case tag == wire.Error && p.plain:
		return p.noForm(at)
	case tag == wire.Error:
		return p.thrown()
	}
	_, keys, n := p.keys(tag)
	return p.properties(&keys, n)
}

// list prints a count of elements, which lie under the given steps.
func (p *printer) list(under ...step) *Error {
	steps := append(append(make([]step, 0, 2), under...), step{})
	p.print("[")
	for i, n := 0, p.Count(); i < n; i++ {
		p.comma()
		steps[len(under)] = index(i)
		var err *Error
		if run := p.holes(); run > 0 {
			err = p.gap(run)
			i += run - 1
		} else {
			err = p.part(steps...)
		}
		if err != nil {
			return err
		}
	}
	p.print("]")
	return nil
}

func (p *printer) gap(run int) *Error {
	if !p.plain {
		p.print(`{"$type":"Holes","count":` + strconv.Itoa(run) + "}")
		return nil
	}
	if err := p.spendEach(run, uintptr(len("null,"))); err != nil {
		return err
	}
	p.print("null")
	for range run - 1 {
		p.print(",null")
	}
	return nil
}

// properties prints an object of n values, whose keys are read from keys.
func (p *printer) properties(keys *wire.Reader, n int, under ...step) *Error {
	p.print("{")
	for range n {
		if err := p.property(keys.Bytes(), under...); err != nil {
			return err
		}
	}
	p.print("}")
	return nil
}

func (p *printer) property(name []byte, under ...step) *Error {
	if p.plain && p.at(wire.Undefined) {
		p.Pos++
		return p.settle()
	}
	p.comma()
	p.quote(name)
	p.print(":")
	return p.part(append(append(make([]step, 0, 2), under...), key(name))...)
}

func (p *printer) plainMap() *Error {
	p.print("{")
	for range p.Count() {
		if !p.at(wire.String) {
			return failf("a Map with a key that is not a string has no JSON form")
		}
		p.Pos++
		if err := p.property(p.Bytes()); err != nil {
			return err
		}
	}
	p.print("}")
	return nil
}

func (p *printer) entries() *Error {
	p.print(`{"$type":"Map","entries":[`)
	entries := key("entries")
	for i := range p.Count() {
		p.comma()
		p.print("[")
		for side := range 2 {
			p.comma()
			if err := p.part(entries, index(i), index(side)); err != nil {
				return err
			}
		}
		p.print("]")
	}
	p.print("]}")
	return nil
}

func (p *printer) thrown() *Error {
	p.print(`{"$type":"Error","name":`)
	p.quote(p.Bytes())
	p.print(`,"message":`)
	p.quote(p.Bytes())
	defer p.print("}")
	n := p.Count()
	if n == 0 {
		return nil
	}
	p.print(`,"fields":`)
	return p.properties(&p.Reader, n, key("fields"))
}
