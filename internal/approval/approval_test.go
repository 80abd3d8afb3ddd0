package approval

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/script"
)

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	random, matches := rand.New(rand.NewPCG(1, 2)), 0
	text := func(alphabet ...string) (s string) {
		for range random.IntN(6) {
			s += alphabet[random.IntN(len(alphabet))]
		}
		return s
	}
	for range 5000 {
		rule, name := text("a", "é", ".", "*", "*", "?"), text("a", "é", ".", "/", "*")
		want := regexp.MustCompile("^" + strings.NewReplacer("*", ".*", "?", ".", ".", `\.`).Replace(rule) + "$").MatchString(name)
		if Match(rule, name) != want {
			t.Fatalf("Match(%q, %q) is not %v", rule, name, want)
		}
		if want {
			matches++
		}
	}
	if matches < 500 {
		t.Errorf("only %d cases matched", matches)
	}
}

func TestOnlyTrueApproves(t *testing.T) {
	for text, want := range map[string][2]bool{
		`true`: {true, true}, `{"approved":true}`: {true, true}, `false`: {false, true}, `{"approved":false,"reason":"no"}`: {false, true},
		`"true"`: {}, `1`: {}, `null`: {}, `{}`: {}, `{"approved":"yes"}`: {}, `[true]`: {},
	} {
		var answer script.Value
		if err := answer.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		if approved, _, valid := Verdict(answer); [2]bool{approved, valid} != want {
			t.Errorf("%s: got %v, %v", text, approved, valid)
		}
	}
}
