package mask

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestDelayedKeepsBackTheSameWhateverTheGuess(t *testing.T) {
	m, padding := New([]string{"hunter2hunter2"}), strings.Repeat(".", 100)
	whole := iotest.OneByteReader(strings.NewReader(padding + "hunter2hunter2!"))
	if err := iotest.TestReader(m.Delayed(whole), []byte(padding+"**************!")); err != nil {
		t.Error(err)
	}
	for _, guess := range []string{"hunter", "wrong!"} {
		got, err := io.ReadAll(m.Delayed(io.MultiReader(strings.NewReader(padding+guess), iotest.ErrReader(io.ErrUnexpectedEOF))))
		if want := len(padding+guess) - m.longest; err == nil || len(got) != want {
			t.Errorf("%s: %d bytes and error %v, want %d", guess, len(got), err, want)
		}
	}
}
