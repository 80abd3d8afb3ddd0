// Package excerpt shortens text for a model.
package excerpt

import (
	"fmt"
	"strings"
)

// Ends returns valid text of at most n bytes, which is over 100 more than the advice
// has. It keeps the start and the end of s, and says how much lay between.
func Ends(s string, n int, advice string) string {
	if s = strings.ToValidUTF8(s, "\uFFFD"); len(s) <= n {
		return s
	}
	if advice != "" {
		advice = ": " + advice
	}
	const note = "\n[… %d of %d bytes cut%s …]\n"
	n = max(0, n-len(fmt.Sprintf(note, len(s), len(s), advice)))
	head, tail := strings.ToValidUTF8(s[:n-n/5], ""), strings.ToValidUTF8(s[len(s)-n/5:], "")
	return head + fmt.Sprintf(note, len(s)-len(head)-len(tail), len(s), advice) + tail
}
