package intl

import "cmp"

// CollatorOptions are those of Intl.Collator.
type CollatorOptions struct {
	Table             string
	Sensitivity       string
	CaseFirst         string
	Numeric           bool
	IgnorePunctuation bool
}

// Compare returns -1, 0 or 1, by the Unicode Collation Algorithm.
//
// Package golang.org/x/text/collate would not give Node's order: its tables are
// those of Unicode 6.2, and it does not put a locale's own script first.
func Compare(o CollatorOptions, a, b string) (int, error) {
	if a == b {
		return 0, nil
	}
	w, err := load("collation-"+o.Table, decodeWeights)
	if err != nil {
		return 0, err
	}
	var roomA, roomB [48]element
	x, y := w.appendElements(roomA[:0], a, o), w.appendElements(roomB[:0], b, o)
	for level := range 3 {
		if level > 0 && o.Sensitivity != "variant" && o.Sensitivity != [...]string{1: "accent", 2: "case"}[level] {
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
