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

// match finds the longest entry at the start of a text in NFD, and what is left of the text.
func (w *weights) match(text string) (span, string) {
	r, size := utf8.DecodeRuneInString(text)
	switch {
	case r == utf8.RuneError && size == 1:
		return span{}, text[size:]
	case int(r) >= len(w.singles):
		return w.contractions[text[:size]], text[size:]
	case !w.singles[r].contracts:
		return w.singles[r], text[size:]
	}
	found := w.singles[r]
	for end, n := size, 1; end < len(text) && text[end] >= utf8.RuneSelf && n < longestContraction; n++ {
		_, more := utf8.DecodeRuneInString(text[end:])
		end += more
		if s, ok := w.contractions[text[:end]]; ok {
			found, size = s, end
		}
	}
	// A contraction also reaches over marks of a lower combining class. To keep
	// the copying in bounds, a long text where that happens has no known order.
	key, rest := text[:size], text[size:]
	for i, skipped := 0, uint8(0); i < len(rest); {
		p := norm.NFD.PropertiesString(rest[i:])
		if p.CCC() == 0 {
			break
		}
		end := i + p.Size()
		if s, ok := w.contractions[key+rest[i:end]]; !ok || p.CCC() <= skipped {
			i, skipped = end, p.CCC()
		} else if len(rest) > 4096 {
			return span{}, ""
		} else {
			found, key, rest = s, key+rest[i:end], rest[:i]+rest[end:]
		}
	}
	return found, rest
}

// unnamed returns the lone surrogate, in WTF-8, or the private-use character that
// starts a text, and its size. These sort by code point, after all letters.
func unnamed(text string) (r rune, size int) {
	if len(text) >= 3 && text[0] == 0xed && text[1] >= 0xa0 {
		return 0xd000 | rune(text[1]&0x3f)<<6 | rune(text[2]&0x3f), 3
	}
	if r, size = utf8.DecodeRuneInString(text); r >= 0xe000 && unicode.Is(unicode.Co, r) {
		return r, size
	}
	return 0, 0
}

func (w *weights) primary(r rune) uint32 { return w.elements[w.singles[r].start][0] }

// appendElements appends the collation elements of text.
func (w *weights) appendElements(out []element, text string, o CollatorOptions) []element {
	skipping := false // the marks on ignored punctuation are ignored with it
	for text = norm.NFD.String(text); text != ""; {
		r, _ := utf8.DecodeRuneInString(text)
		if o.Numeric && '0' <= r && r <= '9' {
			rest := strings.TrimLeft(text, "0123456789")
			digits := pad(strings.TrimLeft(text[:len(text)-len(rest)], "0"), 1)
			out = append(out, element{w.primary('0') - 1, common, common}, element{uint32(len(digits))})
			for _, digit := range digits {
				out = append(out, element{uint32(digit)})
			}
			text, skipping = rest, false
			continue
		}
		if r, size := unnamed(text); size > 0 {
			out = append(out, element{w.primary(utf8.RuneError) - 1, common, common}, element{uint32(r)})
			text, skipping = text[size:], false
			continue
		}
		s, rest := w.match(text)
		if !s.known || o.Numeric && unicode.IsDigit(r) {
			for _, b := range []byte(text[:len(text)-len(rest)]) {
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
		text = rest
	}
	return out
}
