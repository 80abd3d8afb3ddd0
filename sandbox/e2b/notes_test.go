package e2b

import (
	"bytes"
	"slices"
	"testing"
)

func TestNotesAreFoundHoweverTheyAreSplit(t *testing.T) {
	mark := newMark()
	want := slices.Concat([]byte("a\xc1\xc1"), mark[:9], []byte(";"), mark[:len(mark)-1])
	for size := 1; size < 120; size++ {
		n, got, code := noted{mark: mark}, new(bytes.Buffer), -1
		for chunk := range slices.Chunk(slices.Concat(want, mark, []byte("E7;a child's")), size) {
			n.rest = append(n.rest, chunk...)
			if status, err := pass(&n, got, false); err != nil {
				t.Fatal(err)
			} else if status != nil {
				code = status.ExitCode
			}
		}
		if !bytes.Equal(got.Bytes(), want) || code != 7 {
			t.Fatalf("in chunks of %d: %q and status %d", size, got, code)
		}
	}
	for _, note := range []string{";", "E256;", "P1;", string(bytes.Repeat([]byte("E"), maxNote+1))} {
		if _, err := pass(&noted{mark: mark, rest: slices.Concat(mark, []byte(note))}, new(bytes.Buffer), false); err == nil {
			t.Errorf("%q was taken for a status", note)
		}
	}
}
