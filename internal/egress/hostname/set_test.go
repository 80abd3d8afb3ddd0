package hostname

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// words returns all names of up to depth of the labels.
func words(depth int, labels ...string) []string {
	all := slices.Clone(labels)
	if depth > 1 {
		for _, rest := range words(depth-1, labels...) {
			for _, label := range labels {
				all = append(all, label+"."+rest)
			}
		}
	}
	return all
}

// The hosts have a label, a port and a depth that no pattern has, so they show every difference.
func TestSetAgreesWithBruteForce(t *testing.T) {
	names, ports := words(5, "a", "b", "z"), map[string]uint16{":1": 1, ":2": 2, ":9": 9}
	var texts []string
	hosts := map[string]map[string]bool{} // of each pattern, by the definition in the manual
	for _, name := range words(3, "a", "b", "*") {
		expr := strings.NewReplacer(".", `\.`, "*", `[^.]+`).Replace(name)
		if name[0] == '*' {
			expr = `([^.]+\.)*` + expr
		}
		re := regexp.MustCompile("^" + expr + "$")
		for _, only := range []string{"", ":1", ":2"} {
			texts, hosts[name+only] = append(texts, name+only), map[string]bool{}
			for _, host := range names {
				for port := range ports {
					if (only == "" || only == port) && re.MatchString(host) {
						hosts[name+only][host+port] = true
					}
				}
			}
		}
	}
	patterns, err := ParseSet(texts)
	if err != nil {
		t.Fatal(err)
	}
	random, answers := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for round := range len(texts) + 400 { // each pattern alone, and then unions
		chosen := []string{texts[round%len(texts)]}
		for round >= len(texts) && random.IntN(6) > 0 {
			chosen = append(chosen, texts[random.IntN(len(texts))])
		}
		set, _ := ParseSet(chosen)
		inside := func(host string) bool {
			return slices.ContainsFunc(chosen, func(text string) bool { return hosts[text][host] })
		}
		for i, q := range patterns {
			want := true
			for host := range hosts[texts[i]] {
				if want = inside(host); !want {
					break
				}
			}
			if answers[want]++; set.Covers(q) != want {
				t.Fatalf("%v covers %v: got %t", chosen, q, !want)
			}
		}
		for _, name := range names {
			for suffix, port := range ports {
				if set.Has(name, port) != inside(name+suffix) {
					t.Fatalf("%v has %s%s: got %t", chosen, name, suffix, set.Has(name, port))
				}
			}
		}
	}
	if min(answers[true], answers[false]) < 1000 {
		t.Errorf("too few of one answer: %v", answers)
	}
}
