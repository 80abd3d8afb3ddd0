package approval

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
)

// Show returns a whole call on one line, for a person who decides on it. Whatever
// would be invisible, or could change how the rest is shown, is escaped.
func Show(function string, args script.Value) string {
	list := string(Sent(args))
	return escape(function+"("+list[1:len(list)-1]+")", func(r rune) bool {
		return !unicode.IsPrint(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
	})
}

// Sent returns arguments as a server would get them or, if JSON cannot hold them, for display.
func Sent(args script.Value) []byte {
	if sent, err := value.PlainJSON(value.Raw(args)); err == nil {
		return sent
	}
	return value.JSON(value.Raw(args))
}

// Inert escapes, as JSON would, what a terminal could take for a command or
// could show out of order. JSON text keeps its meaning.
func Inert(s string) string {
	return escape(s, func(r rune) bool {
		return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
	})
}

func escape(s string, unsafe func(rune) bool) string {
	var out strings.Builder
	for _, r := range s {
		if !unsafe(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
