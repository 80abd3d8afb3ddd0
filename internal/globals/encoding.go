package globals

import (
	"encoding/base64"
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func encodingFunctions() map[string]any {
	return map[string]any{"encode": func(s string) []byte { return []byte(s) }, "decode": decodeText, "btoa": btoa, "atob": atob}
}

// lossyUTF8 replaces each maximal invalid part, as the Encoding Standard does.
func lossyUTF8(data []byte) string {
	if !utf8.Valid(data) {
		data, _ = unicode.UTF8.NewDecoder().Bytes(data) // it replaces rather than fails
	}
	return string(data)
}

type decoded struct {
	Text  string `json:"text"`
	Valid bool   `json:"valid"`
	// Held is how many bytes at the end may be the start of a character.
	Held int `json:"held"`
}

func decodeText(encoding string, data []byte, more bool) decoded {
	switch encoding {
	case "utf-16le":
		return decodeUTF16(data, binary.LittleEndian, more)
	case "utf-16be":
		return decodeUTF16(data, binary.BigEndian, more)
	case "windows-1252":
		runes := make([]rune, len(data))
		for i, b := range data {
			if runes[i] = charmap.Windows1252.DecodeByte(b); runes[i] == utf8.RuneError {
				runes[i] = rune(b)
			}
		}
		return decoded{string(runes), true, 0}
	}
	held := 0
	for n := 1; more && n < utf8.UTFMax && n <= len(data); n++ {
		if !utf8.FullRune(data[len(data)-n:]) {
			held = n
		}
	}
	data = data[:len(data)-held]
	return decoded{lossyUTF8(data), utf8.Valid(data), held}
}

func decodeUTF16(data []byte, order binary.ByteOrder, more bool) decoded {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	d := decoded{Valid: true, Held: len(data) % 2}
	if last := len(units) - 1; last >= 0 && units[last]&0xfc00 == 0xd800 {
		units, d.Held = units[:last], d.Held+2
	}
	runes := utf16.Decode(units)
	for i, unit := range utf16.Encode(runes) {
		d.Valid = d.Valid && unit == units[i]
	}
	if d.Text = string(runes); d.Held > 0 && !more {
		return decoded{Text: d.Text + "\uFFFD"}
	}
	return d
}

// btoa returns nil if s has a character beyond Latin-1.
func btoa(s string) *string {
	data, err := charmap.ISO8859_1.NewEncoder().String(s)
	if err != nil {
		return nil
	}
	return new(base64.StdEncoding.EncodeToString([]byte(data)))
}

// atob returns nil if s is not base64, in which spaces are skipped and padding is optional.
func atob(s string) *string {
	s = strings.NewReplacer(" ", "", "\t", "", "\n", "", "\f", "", "\r", "").Replace(s)
	if len(s)%4 == 0 {
		s = strings.TrimSuffix(strings.TrimSuffix(s, "="), "=")
	}
	data, err := base64.RawStdEncoding.DecodeString(s)
	if err == nil {
		data, err = charmap.ISO8859_1.NewDecoder().Bytes(data)
	}
	if err != nil {
		return nil
	}
	return new(string(data))
}
