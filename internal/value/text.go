package value

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// nextRune decodes WTF-8. An invalid byte is U+FFFD.
func nextRune(b []byte) (r rune, size int) {
	if len(b) >= 3 && b[0] == 0xed && b[1]&0xe0 == 0xa0 && b[2]&0xc0 == 0x80 {
		return 0xd000 | rune(b[1]&0x3f)<<6 | rune(b[2]&0x3f), 3
	}
	return utf8.DecodeRune(b)
}

// appendRune appends r to WTF-8 text, joining the halves of a surrogate pair.
func appendRune(text []byte, r rune) []byte {
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(text, r)
	}
	if start := len(text) - 3; start >= 0 {
		last, _ := nextRune(text[start:])
		if whole := utf16.DecodeRune(last, r); whole != utf8.RuneError {
			return utf8.AppendRune(text[:start], whole)
		}
	}
	return append(text, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
}

// cleanText returns s as valid WTF-8, with U+FFFD for each invalid byte.
func cleanText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	clean := make([]byte, 0, len(s))
	for b := []byte(s); len(b) > 0; {
		r, n := nextRune(b)
		clean, b = appendRune(clean, r), b[n:]
	}
	return string(clean)
}

// The characters with a short JSON escape, and the letters that stand for them.
const (
	escaped       = "\"\\\b\f\n\r\t/"
	escapeLetters = `"\bfnrt/`
)

// appendQuoted appends WTF-8 text as JSON.stringify would.
func appendQuoted(out, text []byte) []byte {
	out = append(out, '"')
	done := 0
	for i := 0; i < len(text); {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' && c != 0xed {
			i++
			continue
		}
		r, n := nextRune(text[i:])
		if c != 0xed || utf16.IsSurrogate(r) {
			out = append(append(out, text[done:i]...), '\\')
			if short := bytes.IndexByte([]byte(escaped), c); short >= 0 {
				out = append(out, escapeLetters[short])
			} else {
				const hex = "0123456789abcdef"
				out = append(out, 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
			}
			done = i + n
		}
		i += n
	}
	return append(append(out, text[done:]...), '"')
}

// appendNumber spells f as JavaScript does, except that -0 keeps its sign.
func appendNumber(out []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(out, "Infinity"...)
	case math.IsInf(f, -1):
		return append(out, "-Infinity"...)
	case size >= 1e21 || 0 < size && size < 1e-6:
		out = strconv.AppendFloat(out, f, 'e', -1, 64)
		// Go pads an exponent to two digits.
		if padded := len(out) - 2; out[padded-1] == '-' && out[padded] == '0' {
			out = append(out[:padded], out[padded+1])
		}
		return out
	}
	return strconv.AppendFloat(out, f, 'f', -1, 64)
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// appendDate appends, in quotes, what Date.prototype.toISOString returns.
func appendDate(out []byte, t time.Time) []byte {
	t = t.UTC()
	format := `"%04d`
	if t.Year() < 0 || t.Year() > 9999 {
		format = `"%+07d`
	}
	return t.AppendFormat(fmt.Appendf(out, format, t.Year()), `-01-02T15:04:05.000Z"`)
}
