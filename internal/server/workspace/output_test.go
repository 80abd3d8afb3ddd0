package workspace

import "testing"

func TestOnlyTheStartOfACharacterIsHeldBack(t *testing.T) {
	for data, want := range map[string]int{
		"": 0, "a": 1, "aé": 3, "a\xc3": 1, "\xf0\x9f\x98": 0, "😀\xf0\x9f": 4, "😀": 4,
		"a\xff": 2, "\xffa\xc3": 3, "a\x98\x80": 3, "a\xe0\x80": 3,
	} {
		if got := whole([]byte(data)); got != want {
			t.Errorf("%q: got %d, want %d", data, got, want)
		}
	}
}
