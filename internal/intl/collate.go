package intl

import "cmp"

// CollatorOptions are those of Intl.Collator.
type CollatorOptions struct {
	Table             string `json:"table"`
	Sensitivity       string `json:"sensitivity"`
	CaseFirst         string `json:"caseFirst"`
	Numeric           bool   `json:"numeric"`
	IgnorePunctuation bool   `json:"ignorePunctuation"`
}

// maxCollated bounds a text, for its weights take many times its size outside the guest's heap.
const maxCollated = 128 << 10

// Compare returns -1, 0 or 1, by the Unicode Collation Algorithm.
//
// Package golang.org/x/text/collate would not give Node's order: its tables are
// those of Unicode 6.2, and it does not put a locale's own script first.
func Compare(o CollatorOptions, a, b string) (int, error) {
	if a == b {
		return 0, nil
	}
	if max(len(a), len(b)) > maxCollated {
		return 0, rangeError("Comparing strings of more than %d bytes by locale is not supported here. Compare their beginnings", maxCollated)
	}
	w, err := load("collation-"+o.Table, decodeWeights)
	if err != nil {
		return 0, err
	}
	var roomA, roomB [48]element
	x, y := w.appendElements(roomA[:0], a, o), w.appendElements(roomB[:0], b, o)
	for level := range 3 {
		if !o.heeds(level) {
			continue
		}
		p, q := o.firstDifference(x, y, level)
		if (p|q)&unknown != 0 {
			return 0, rangeError("The order of %.40q and %.40q is not supported here, for it depends on a rare character. Compare them with < and >", a, b)
		}
		if p != q {
			return cmp.Compare(p, q), nil
		}
	}
	return 0, nil
}

// SortKey returns ASCII text whose plain order is that of [Compare]. It is empty
// if one of the weights is unknown or too large, and only Compare can tell.
func SortKey(o CollatorOptions, text string) (string, error) {
	w, err := load("collation-"+o.Table, decodeWeights)
	if err != nil {
		return "", err
	}
	var room [48]element
	elements := w.appendElements(room[:0], text, o)
	key := make([]byte, 0, 5*len(elements)+3)
	for level := range 3 {
		if !o.heeds(level) {
			continue
		}
		for _, e := range elements {
			// The first byte is never zero, and tells a short form from a long one.
			switch n := o.weight(e, level); {
			case n == 0:
			case n < 32:
				key = append(key, byte(n))
			case n < 96<<14:
				key = append(key, byte(32+n>>14), byte(n>>7&127), byte(n&127))
			default:
				return "", nil
			}
		}
		key = append(key, 0)
	}
	return string(key), nil
}

func (o *CollatorOptions) heeds(level int) bool {
	return level == 0 || o.Sensitivity == "variant" || o.Sensitivity == [...]string{1: "accent", 2: "case"}[level]
}

// firstDifference returns the first weights of a level that differ, with zero
// for the end of a text, or two zeros.
func (o *CollatorOptions) firstDifference(x, y []element, level int) (p, q uint32) {
	for {
		for p = 0; p == 0 && len(x) > 0; x = x[1:] {
			p = o.weight(x[0], level)
		}
		for q = 0; q == 0 && len(y) > 0; y = y[1:] {
			q = o.weight(y[0], level)
		}
		if p != q || p == 0 {
			return p, q
		}
	}
}

func (o *CollatorOptions) weight(e element, level int) uint32 {
	w := e[level]
	if level < 2 || w == 0 || w&unknown != 0 {
		return w
	}
	later := w & 1
	if o.CaseFirst == "upper" {
		later ^= 1
	}
	switch {
	case o.Sensitivity == "case" && e[0] == 0:
		return 0
	case o.Sensitivity == "case":
		return 1 + later
	case o.CaseFirst != "false":
		return later<<16 | w
	}
	return w
}
