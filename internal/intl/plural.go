package intl

import (
	"strconv"
	"strings"
)

// maxPluralDigits is the length beyond which ICU's plural rules lose digits.
const maxPluralDigits = 15

// Plural returns the plural category of a finite, unsigned number. Ordinals
// follow the rules of English.
func Plural(locale string, ordinal bool, digits Digits, number string) (string, error) {
	d, ok := parseDecimal(number, false)
	if !ok {
		return "", rangeError("The number %.40q is not supported here", number)
	}
	d, places := digits.round(d)
	whole, fraction := d.split(places)
	if len(whole) > maxPluralDigits {
		return "", rangeError("The plural form of a number of more than %d digits is not supported here", maxPluralDigits)
	}
	if !ordinal {
		return cardinal(locale, whole, fraction), nil
	}
	if n := lastTwo(whole); strings.Trim(fraction, "0") == "" && n/10 != 1 && n%10 <= 3 {
		return [...]string{"other", "one", "two", "few"}[n%10], nil
	}
	return "other", nil
}

func lastTwo(whole string) int {
	n, _ := strconv.Atoi(whole[max(0, len(whole)-2):])
	return n
}

// cardinal returns the plural category of a number that shows these digits.
func cardinal(locale, whole, fraction string) string {
	plain, integral := fraction == "", strings.Trim(fraction, "0") == ""
	language, n := locale[:2], lastTwo(whole)
	one := plain && whole == "1"
	switch language {
	case "zh", "ja", "ko":
		one = false
	case "es":
		one = integral && whole == "1"
	case "hi":
		one = whole == "0" || integral && whole == "1"
	case "fr", "pt":
		one = one || locale != "pt-PT" && (whole == "0" || whole == "1")
	case "ru":
		switch {
		case !plain:
			return "other"
		case n/10 == 1 || n%10 == 0 || n%10 > 4:
			return "many"
		case n%10 == 1:
			return "one"
		}
		return "few"
	case "ar":
		switch {
		case integral && len(whole) == 1 && n <= 2:
			return [...]string{"zero", "one", "two"}[n]
		case !integral || n <= 2:
			return "other"
		case n <= 10:
			return "few"
		}
		return "many"
	}
	switch {
	case one:
		return "one"
	case plain && strings.HasSuffix(whole, "000000") && strings.Contains("es fr it pt", language):
		return "many"
	}
	return "other"
}
