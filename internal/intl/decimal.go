package intl

import (
	"strconv"
	"strings"
)

// decimal is the exact value 0.digits × 10^point. The digits have no zero at
// either end, and zero has none at all.
type decimal struct {
	negative bool
	digits   string
	point    int
}

// parseDecimal reads an unsigned number in JavaScript's decimal notation.
func parseDecimal(text string, negative bool) (d decimal, ok bool) {
	mantissa, exponent, scaled := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	all := whole + fraction
	digits := strings.TrimLeft(all, "0")
	d = decimal{negative, strings.TrimRight(digits, "0"), len(digits) - len(fraction)}
	if d.digits == "" {
		return decimal{negative: negative}, all != ""
	}
	if scaled {
		n, err := strconv.ParseInt(exponent, 10, 16)
		if err != nil {
			return d, false
		}
		d.point += int(n)
	}
	return d, strings.Trim(all, "0123456789") == ""
}

func (d decimal) shifted(places int) decimal {
	if d.digits != "" {
		d.point += places
	}
	return d
}

// rounded keeps the given number of places after the point, which may be negative.
func (d decimal) rounded(places int, mode string) decimal {
	keep := d.point + places
	if d.digits == "" || keep >= len(d.digits) {
		return d
	}
	kept, half := "", -1
	if keep >= 0 {
		kept, half = d.digits[:keep], strings.Compare(d.digits[keep:], "5")
	}
	var up bool
	switch mode {
	case "expand", "halfExpand":
		up = true
	case "ceil", "halfCeil":
		up = !d.negative
	case "floor", "halfFloor":
		up = d.negative
	case "halfEven":
		up = kept != "" && kept[keep-1]%2 == 1
	}
	if strings.HasPrefix(mode, "half") && half != 0 {
		up = half > 0
	}
	if !up {
		if d.digits = strings.TrimRight(kept, "0"); d.digits == "" {
			d.point = 0
		}
		return d
	}
	if kept = strings.TrimRight(kept, "9"); kept == "" {
		return decimal{d.negative, "1", max(keep, 0) - places + 1}
	}
	d.digits = kept[:len(kept)-1] + string(kept[len(kept)-1]+1)
	return d
}

// split returns the digits before and after the point, with at least the given
// number after it.
func (d decimal) split(places int) (whole, fraction string) {
	switch {
	case d.point <= 0:
		whole, fraction = "0", strings.Repeat("0", -d.point)+d.digits
	case d.point >= len(d.digits):
		whole = d.digits + strings.Repeat("0", d.point-len(d.digits))
	default:
		whole, fraction = d.digits[:d.point], d.digits[d.point:]
	}
	return whole, fraction + strings.Repeat("0", max(0, places-len(fraction)))
}

// Digits says how a number is rounded. The significant digits apply unless they
// are zero. With MorePrecision, the limit that keeps more digits does.
type Digits struct {
	MinInteger     int    `json:"minimumIntegerDigits"`
	MinFraction    int    `json:"minimumFractionDigits"`
	MaxFraction    int    `json:"maximumFractionDigits"`
	MinSignificant int    `json:"minimumSignificantDigits"`
	MaxSignificant int    `json:"maximumSignificantDigits"`
	MorePrecision  bool   `json:"morePrecision"`
	Mode           string `json:"roundingMode"`
	StripIfInteger bool   `json:"stripIfInteger"`
}

// round also returns the least number of places to show.
func (o Digits) round(d decimal) (decimal, int) {
	places := o.MinFraction
	if o.MaxSignificant == 0 || o.MorePrecision && o.MaxSignificant-d.point < o.MaxFraction {
		d = d.rounded(o.MaxFraction, o.Mode)
	} else if d = d.rounded(o.MaxSignificant-d.point, o.Mode); d.digits == "" {
		places = o.MinSignificant - 1
	} else {
		places = o.MinSignificant - d.point
	}
	if o.StripIfInteger && d.point >= len(d.digits) {
		places = 0
	}
	return d, places
}
