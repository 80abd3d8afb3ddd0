// Package spell suggests what a misspelt name was meant to be.
package spell

import "unicode"

// maxName bounds, in bytes, the names that are compared, and so the cost.
const maxName = 128

// Nearest returns the candidate closest to name, or "" if none is plausibly
// meant. Case, '_' and '-' are ignored, and a swap of neighbours is one edit.
// Of equally close candidates it returns the one that sorts first.
func Nearest(name string, candidates []string) string {
	if len(name) > maxName {
		return ""
	}
	typed := fold(name)
	best, bestEdits := "", maxName
	for _, candidate := range candidates {
		if len(candidate) > maxName {
			continue
		}
		meant := fold(candidate)
		longer, shorter := max(len(typed), len(meant)), min(len(typed), len(meant))
		// One edit in three letters is plausible, if some letter survives.
		allowed := min(max(1, longer/3), longer-1)
		if longer-shorter > allowed {
			continue
		}
		edits := distance(typed, meant)
		if edits <= allowed && (edits < bestEdits || edits == bestEdits && candidate < best) {
			best, bestEdits = candidate, edits
		}
	}
	return best
}

func fold(name string) []rune {
	letters := make([]rune, 0, len(name))
	for _, r := range name {
		if r != '_' && r != '-' {
			letters = append(letters, unicode.ToLower(r))
		}
	}
	return letters
}

// distance is the optimal string alignment distance between a and b.
func distance(a, b []rune) int {
	var rows [3][maxName + 1]int
	older, last, row := &rows[0], &rows[1], &rows[2]
	for j := range len(b) + 1 {
		last[j] = j
	}
	for i := range a {
		row[0] = i + 1
		for j := range b {
			edits := last[j]
			if a[i] != b[j] {
				edits = 1 + min(last[j], last[j+1], row[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				edits = min(edits, older[j-1]+1)
			}
			row[j+1] = edits
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
