package interp

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSplitterAtEveryBoundary(t *testing.T) {
	const mark = "\xffTOKEN"
	frame := func(flags int, payload string) string {
		return fmt.Sprintf("%s%d%04x%s", mark, flags, len(payload), payload)
	}
	stream := "a\xff\xffTOK" + frame(1, "cut short") + "b" + frame(1, "on") + "\xff" + frame(0, mark) + frame(2, "e") + frame(3, "two") + "c"
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		var plain string
		var messages []string
		s := splitter{
			mark:    []byte(mark),
			plain:   func(p []byte) { plain += string(p) },
			message: func(p []byte) { messages = append(messages, string(p)) },
			damaged: func(err error) { t.Fatal(err) },
		}
		for rest := stream; rest != ""; {
			n, _ := s.Write([]byte(rest[:1+random.IntN(min(len(rest), 12))]))
			rest = rest[n:]
		}
		if plain != "a\xff\xffTOKb\xffc" || !slices.Equal(messages, []string{"on" + mark + "e", "two"}) {
			t.Fatalf("got %q and %q", plain, messages)
		}
	}
}
