package codemode

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/paddock-sandbox/paddock/internal/spell"
)

// What a word counts for, by where a tool has it.
const (
	nameWeight        = 3
	descriptionWeight = 1
	parameterWeight   = 0.5
)

const (
	maxQueryWords   = 32
	maxIndexedBytes = 4 << 10 // of a description or a query
)

var fillers = strings.Fields("a an and are by for from i in is it me my of on or that the this to with")

// An index finds tools by their words.
type index struct {
	entries    []*entry
	weights    map[string]map[*entry]float64
	vocabulary []string // sorted
}

func newIndex(entries []*entry) *index {
	x := &index{entries: entries, weights: map[string]map[*entry]float64{}}
	for _, e := range entries {
		add := func(text string, weight float64) {
			for _, word := range words(text) {
				if x.weights[word] == nil {
					x.weights[word] = map[*entry]float64{}
				}
				x.weights[word][e] = max(x.weights[word][e], weight)
			}
		}
		var schema struct{ Properties map[string]json.RawMessage }
		_ = json.Unmarshal(e.InputSchema, &schema) // a bad schema only adds no words
		add(strings.Join(slices.Sorted(maps.Keys(schema.Properties)), " "), parameterWeight)
		add(e.Description, descriptionWeight)
		// Of two names with the same words of a query, the shorter is the closer.
		add(strings.Join(e.names, " "), nameWeight+1/float64(1+len(words(e.Name))))
	}
	x.vocabulary = slices.Sorted(maps.Keys(x.weights))
	return x
}

// rank returns the tools that match, best first. Rare words count for more, and
// a tool that query names outright comes before all others.
func (x *index) rank(query string) []*entry {
	scores := map[*entry]float64{}
	asked := words(query)
	for _, word := range asked[:min(len(asked), maxQueryWords)] {
		matches := x.lookup(word)
		rarity := math.Log(1 + float64(len(x.entries))/float64(1+len(matches)))
		for e, weight := range matches {
			scores[e] += weight * rarity
		}
	}
	tokens := append(strings.Fields(strings.ReplaceAll(clip(query, maxIndexedBytes), ",", " ")), query)
	var matches []*entry
	for _, e := range x.entries {
		// A plain word in a phrase is not taken for a name.
		if slices.ContainsFunc(e.names, func(name string) bool {
			return name == query || strings.Contains(name, ".") && slices.Contains(tokens, name)
		}) {
			scores[e] = math.Inf(1)
		}
		if scores[e] > 0 {
			matches = append(matches, e)
		}
	}
	slices.SortStableFunc(matches, func(a, b *entry) int { return cmp.Compare(scores[b], scores[a]) })
	return matches
}

// lookup returns the tools that have word. A longer word that starts with it counts
// for half, and so does, failing both, the nearest spelling.
func (x *index) lookup(word string) map[*entry]float64 {
	matches := map[*entry]float64{}
	add := func(word string, share float64) {
		for e, weight := range x.weights[word] {
			matches[e] = max(matches[e], weight*share)
		}
	}
	add(word, 1)
	from, _ := slices.BinarySearch(x.vocabulary, word)
	for _, longer := range x.vocabulary[from:] {
		if len(word) < 3 || !strings.HasPrefix(longer, word) {
			break
		}
		add(longer, 0.5)
	}
	if len(matches) == 0 && len(word) > 3 && len(word) < 32 {
		add(spell.Nearest(word, x.vocabulary), 0.5)
	}
	return matches
}

// words returns the distinct stems in text. They end at punctuation, at the humps
// of camelCase and, as those scripts have no spaces, at each Chinese or Japanese character.
func words(text string) []string {
	var spaced strings.Builder
	var previous rune
	for _, r := range clip(text, maxIndexedBytes) {
		switch {
		case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana):
			spaced.WriteString(" " + string(r) + " ")
		case !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark):
			spaced.WriteByte(' ')
		case unicode.IsUpper(r) && unicode.IsLower(previous):
			spaced.WriteString(" " + string(r))
		default:
			spaced.WriteRune(r)
		}
		previous = r
	}
	var stems []string
	seen := map[string]bool{}
	for word := range strings.FieldsSeq(strings.ToLower(spaced.String())) {
		if s := stem(word); !seen[s] && !slices.Contains(fillers, word) {
			seen[s], stems = true, append(stems, s)
		}
	}
	return stems
}

// stem makes one of "create", "creates", "created" and "creating".
func stem(word string) string {
	for _, suffix := range []string{"ies", "ing", "ed", "es", "s", "e", "y"} {
		if base, ok := strings.CutSuffix(word, suffix); ok && len(base) >= 3 && !strings.HasSuffix(word, "ss") {
			return base
		}
	}
	return word
}
