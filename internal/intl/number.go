package intl

import (
	"cmp"
	"strings"
)

// NumberOptions are those of Intl.NumberFormat.
type NumberOptions struct {
	Locale      string `json:"locale"`
	Style       string `json:"style"`
	Of          string `json:"of"`      // the currency or the unit
	Display     string `json:"display"` // currencyDisplay or unitDisplay
	Accounting  bool   `json:"accounting"`
	Compact     string `json:"compact"`  // compactDisplay, or empty for the standard notation
	Grouping    string `json:"grouping"` // empty for none
	SignDisplay string `json:"signDisplay"`
	Digits      Digits `json:"digits"`
}

// numberData is a file number-LOCALE.
type numberData struct {
	NaN      string
	Patterns [][][2]string // types and texts, with "number" and "currency" to fill in
	Shapes   []numberShape
	Compacts [][]struct { // by power of ten
		Shift int
		Forms forms
	}
	// Styles has "decimal", "percent", "UNIT DISPLAY", "CODE DISPLAY", and
	// "currency" for the currencies that show as their code.
	Styles map[string]numberStyle
}

type numberStyle struct {
	Symbol            string
	Shape, Accounting int
	Compact           map[string]int
}

type numberShape struct {
	Decimal, Group         string
	Secondary, MinGrouping int
	Forms                  forms
	Infinite               signs
}

// signs holds the patterns without a sign, with a minus and with a plus.
type signs [3]int

// forms has the keys "any", or the plural categories and "1".
type forms map[string]signs

func (f forms) pick(locale, whole, fraction string) (signs, bool) {
	if s, ok := f["any"]; ok {
		return s, true
	}
	key := cardinal(locale, whole, fraction)
	if whole == "1" && fraction == "" {
		key = "1"
	}
	s, ok := f[key]
	return s, ok && len(whole) <= maxPluralDigits
}

// CurrencyDigits returns how many places a currency usually has.
func CurrencyDigits(code string) (int, error) {
	exceptions, err := loadJSON[map[string]int]("currencies")
	if err != nil {
		return 0, err
	}
	if n, ok := (*exceptions)[code]; ok {
		return n, nil
	}
	return 2, nil
}

func (data *numberData) style(o NumberOptions) (numberStyle, error) {
	style, ok := data.Styles[o.Of+" "+o.Display]
	if !ok {
		if style, ok = data.Styles[o.Style]; !ok {
			return style, rangeError("The unit %.40q is not supported here. Use a simple unit such as \"kilometer\" or \"megabyte\"", o.Of)
		}
	}
	if _, ok := style.Compact[o.Compact]; o.Compact != "" && (!ok || o.Accounting) {
		return style, rangeError("This compact notation is not supported here. It works for decimals, and in the short form for currencies without the accounting sign")
	}
	if o.Accounting {
		style.Shape = style.Accounting
	}
	return style, nil
}

// FormatNumber formats a number in decimal notation, "NaN" or "Infinity", with
// an optional minus.
func FormatNumber(o NumberOptions, number string) ([]Part, error) {
	data, err := loadJSON[numberData]("number-" + o.Locale)
	if err != nil {
		return nil, err
	}
	style, err := data.style(o)
	if err != nil {
		return nil, err
	}
	shape := data.Shapes[style.Shape]
	number, negative := strings.CutPrefix(number, "-")
	patterns, zero := shape.Infinite, false
	var body []Part
	switch number {
	case "NaN":
		// Beside a currency, the word is spaced as infinity is.
		body, zero = []Part{{"nan", data.NaN}}, true
	case "Infinity":
		body = []Part{{"infinity", "∞"}}
	default:
		d, ok := parseDecimal(number, negative)
		if !ok {
			return nil, rangeError("The number %.40q is not supported here", number)
		}
		if o.Style == "percent" {
			d = d.shifted(2)
		}
		rounded, places := o.Digits.round(d)
		choices := shape.Forms
		if o.Compact != "" {
			powers := data.Compacts[style.Compact[o.Compact]]
			// Rounding can carry into the next power, as 999,999 does into 1M.
			for power := max(d.point-1, 0); ; power++ {
				if power >= len(powers) {
					return nil, rangeError("Compact notation for numbers of more than %d digits is not supported here", len(powers))
				}
				choices = powers[power].Forms
				rounded, places = o.Digits.round(d.shifted(-powers[power].Shift))
				if rounded.point+powers[power].Shift <= power+1 {
					break
				}
			}
		}
		whole, fraction := rounded.split(places)
		if patterns, ok = choices.pick(o.Locale, whole, fraction); !ok {
			return nil, rangeError("The plural form of %.40s with these options is not supported here. Use fewer digits or the standard notation", number)
		}
		body, zero = shape.digits(pad(whole, o.Digits.MinInteger), fraction, o.Grouping), rounded.digits == ""
	}
	var parts []Part
	for _, p := range data.Patterns[patterns[signOf(o.SignDisplay, negative, zero)]] {
		switch p[0] {
		case "number":
			parts = append(parts, body...)
		case "currency":
			parts = append(parts, Part{"currency", cmp.Or(style.Symbol, o.Of)})
		default:
			parts = append(parts, Part{p[0], p[1]})
		}
	}
	return parts, nil
}

// signOf returns an index into [signs].
func signOf(display string, negative, zero bool) int {
	switch {
	case display == "never", zero && (display == "exceptZero" || display == "negative"):
		return 0
	case negative:
		return 1
	case display == "always", display == "exceptZero":
		return 2
	}
	return 0
}

func (s numberShape) digits(whole, fraction, grouping string) (parts []Part) {
	least := s.MinGrouping
	switch grouping {
	case "always":
		least = 1
	case "min2":
		least = 2
	}
	if grouping != "" && len(whole) >= 3+least {
		for len(whole) > 3 {
			n := (len(whole)-4)%s.Secondary + 1
			parts, whole = append(parts, Part{"integer", whole[:n]}, Part{"group", s.Group}), whole[n:]
		}
	}
	parts = append(parts, Part{"integer", whole})
	if fraction != "" {
		parts = append(parts, Part{"decimal", s.Decimal}, Part{"fraction", fraction})
	}
	return parts
}
