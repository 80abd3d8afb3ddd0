package quickjs

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestArenaKeepsBlocksApartAndMergesThem(t *testing.T) {
	const size = 4 << 20
	base, err := reservePages(size)
	if err != nil {
		t.Fatal(err)
	}
	type held struct {
		p    uintptr
		n    int
		fill byte
	}
	for seed := range uint64(10) {
		a, random := newArena(base, size), rand.New(rand.NewPCG(seed, 0))
		empty := a.top
		var live []held
		intact := func(h held, n int) {
			if bytes.Count(span[byte](h.p, n), []byte{h.fill}) != n {
				t.Fatalf("seed %d: a block was overwritten", seed)
			}
		}
		refused := 0
		for step := range 5000 {
			h := held{n: 1 + random.IntN(1<<random.IntN(19)), fill: byte(step)}
			if choice := random.IntN(5); choice < 2 || len(live) == 0 {
				h.p = a.alloc(uintptr(h.n))
			} else {
				i := random.IntN(len(live))
				old := live[i]
				intact(old, old.n)
				if choice == 2 {
					a.free(old.p)
				} else if h.p = a.realloc(old.p, uintptr(h.n)); h.p == 0 {
					refused++
					continue
				} else {
					intact(held{h.p, 0, old.fill}, min(h.n, old.n))
				}
				live = append(live[:i], live[i+1:]...)
			}
			if h.p == 0 {
				continue
			}
			if h.p%16 != 0 || h.p < empty || h.p+uintptr(h.n) > base+size || usableSize(h.p) < uintptr(h.n) {
				t.Fatalf("seed %d: %d bytes at offset %d", seed, h.n, h.p-base)
			}
			copy(span[byte](h.p, h.n), bytes.Repeat([]byte{h.fill}, h.n))
			live = append(live, h)
		}
		random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
		for _, h := range live {
			intact(h, h.n)
			a.free(h.p)
		}
		if refused == 0 || a.used != 0 || a.top != empty || a.filled != [len(a.filled)]uint64{} {
			t.Fatalf("seed %d: %d refusals; %d bytes used and the top at %d", seed, refused, a.used, a.top-empty)
		}
	}
}
