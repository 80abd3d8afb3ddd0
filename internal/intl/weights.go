package intl

import (
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// element is a collation element: a weight for each of three levels, zero where
// it has none. The lowest bit of the third is set for upper case.
type element [3]uint32

const (
	// unknown marks a weight that is known only to equal itself. The other bits
	// tell it from other such weights.
	unknown = 1 << 31
	common  = 2
)

// weights is a file collation-LOCALE. That is a row of signed varints: the highest
// primary weight of punctuation, then entries. An entry has a count of characters,
// each as a step from the last, and a count of elements, each with the step from
// the last primary weight and two more weights in which 0 is unknown and 1 is none.
type weights struct {
	variableTop  uint32
	elements     []element
	singles      []span // by character
	contractions map[string]span
}

// span is a range of elements.
type span struct {
	start            uint32
	length           uint8
	known, contracts bool
}

const longestContraction = 4

func decodeWeights(data []byte, w *weights) error {
	next := func() int {
		v, n := binary.Varint(data)
		data = data[n:]
		return int(v)
	}
	*w = weights{variableTop: uint32(next()), singles: make([]span, 0x20000), contractions: map[string]span{}}
	var key []rune
	for r, primary, entry := 0, 0, uint32(0); len(data) > 0; entry++ {
		key = key[:0]
		for range next() {
			r += next()
			key = append(key, rune(r))
		}
		s := span{start: uint32(len(w.elements)), length: uint8(next()), known: true}
		for range s.length {
			primary += next()
			e := element{uint32(primary), uint32(next()), uint32(next())}
			for level := 1; level < 3; level++ {
				switch e[level] {
				case 0:
					e[level] = unknown | entry
				case 1:
					e[level] = 0
				}
			}
			w.elements = append(w.elements, e)
		}
		if len(key) > 1 || int(key[0]) >= len(w.singles) {
			w.contractions[string(key)] = s
		} else {
			w.singles[key[0]] = s
		}
		if len(key) > 1 {
			w.singles[key[0]].contracts = true
		}
	}
	return nil
}

// match finds the longest entry at the start of a text in NFD, and its size in bytes.
func (w *weights) match(text string) (span, int) {
	r, size := utf8.DecodeRuneInString(text)
	switch {
	case r == utf8.RuneError && size == 1:
		return span{}, size
	case int(r) >= len(w.singles):
		return w.contractions[text[:size]], size
	case !w.singles[r].contracts:
		return w.singles[r], size
	}
	found := w.singles[r]
	for end, n := size, 1; end < len(text) && text[end] >= utf8.RuneSelf && n < longestContraction; n++ {
		_, more := utf8.DecodeRuneInString(text[end:])
		end += more
		if s, ok := w.contractions[text[:end]]; ok {
			found, size = s, end
		}
	}
	// A contraction can also reach over other marks, which is not followed here.
	for rest := text[size:]; rest != ""; {
		p := norm.NFD.PropertiesString(rest)
		if p.CCC() == 0 {
			break
		}
		if _, ok := w.contractions[text[:size]+rest[:p.Size()]]; ok {
			return span{}, len(text)
		}
		rest = rest[p.Size():]
	}
	return found, size
}

// appendElements appends the collation elements of text.
func (w *weights) appendElements(out []element, text string, o CollatorOptions) []element {
	skipping := false // the marks on ignored punctuation are ignored with it
	for text = norm.NFD.String(text); text != ""; {
		r, _ := utf8.DecodeRuneInString(text)
		if o.Numeric && '0' <= r && r <= '9' {
			rest := strings.TrimLeft(text, "0123456789")
			digits := pad(strings.TrimLeft(text[:len(text)-len(rest)], "0"), 1)
			zero := w.elements[w.singles['0'].start][0]
			out = append(out, element{zero - 1, common, common}, element{uint32(len(digits))})
			for _, digit := range digits {
				out = append(out, element{uint32(digit)})
			}
			text, skipping = rest, false
			continue
		}
		s, size := w.match(text)
		if !s.known || o.Numeric && unicode.IsDigit(r) {
			for _, b := range []byte(text[:size]) {
				out = append(out, element{unknown | uint32(b)})
			}
		} else {
			for _, e := range w.elements[s.start:][:s.length] {
				if e[0] != 0 {
					skipping = o.IgnorePunctuation && e[0] <= w.variableTop
				}
				if !skipping {
					out = append(out, e)
				}
			}
		}
		text = text[size:]
	}
	return out
}
