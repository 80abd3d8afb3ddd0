package spell

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	long := strings.Repeat("a", 1<<20)
	longest := strings.Repeat("b", maxName)
	candidates := []string{"name", "email", "userID", "x", "cat", "car", "größe", long, longest}
	for name, want := range map[string]string{
		"name": "name", "nmae": "name", "nam": "name", "names": "name", "emial": "email",
		"user_id": "userID", "USER-ID": "userID", "usr_id": "userID", "GRÖSE": "größe",
		"cab": "car", "X": "x", longest[1:] + "c": longest,
		"y": "", "date": "", "": "", "_": "", "address": "", long + "b": "",
	} {
		if got := Nearest(name, candidates); got != want {
			t.Errorf("Nearest(%.20q) = %.20q, want %.20q", name, got, want)
		}
	}
}
