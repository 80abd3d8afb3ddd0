package intl

import (
	"math"
	"strconv"
	"strings"
)

// wordData is a file words-LOCALE.
type wordData struct {
	// Relative has "STYLE UNIT TENSE CATEGORY", with # for the number, and
	// "STYLE UNIT N" for words such as "yesterday".
	Relative map[string]string
	// Lists has "STYLE TYPE": what joins a pair, and the start, middle and end of a longer list.
	Lists map[string][4]string
}

// FormatRelative formats a finite distance in time. The unit is in the singular.
// With auto, words such as "yesterday" replace numbers.
func FormatRelative(locale, style, unit string, auto bool, n float64) ([]Part, error) {
	words, err := loadJSON[wordData]("words-" + locale)
	if err != nil {
		return nil, err
	}
	numbers, err := loadJSON[numberData]("number-" + locale)
	if err != nil {
		return nil, err
	}
	if math.Abs(n) >= 1e15 {
		return nil, rangeError("A relative time of more than 15 digits is not supported here")
	}
	key := style + " " + unit + " "
	// ICU takes a number within half a hundredth of a whole one for that.
	if hundredths := int64(math.Round(n * 100)); auto && hundredths%100 == 0 {
		if word, ok := words.Relative[key+strconv.FormatInt(hundredths/100, 10)]; ok {
			return []Part{{"literal", word}}, nil
		}
	}
	tense := "future "
	if math.Signbit(n) {
		tense = "past "
	}
	d, _ := parseDecimal(strconv.FormatFloat(math.Abs(n), 'e', -1, 64), false)
	whole, fraction := d.rounded(3, "halfEven").split(0)
	before, after, numbered := strings.Cut(words.Relative[key+tense+cardinal(locale, whole, fraction)], "#")
	var parts []Part
	if before != "" {
		parts = append(parts, Part{"literal", before})
	}
	if numbered {
		parts = append(parts, numbers.Shapes[numbers.Styles["decimal"].Shape].digits(whole, fraction, "auto")...)
	}
	if after != "" {
		parts = append(parts, Part{"literal", after})
	}
	return parts, nil
}

// FormatList joins items as Intl.ListFormat does.
func FormatList(locale, style, kind string, items []string) (string, error) {
	words, err := loadJSON[wordData]("words-" + locale)
	if err != nil {
		return "", err
	}
	joints := words.Lists[style+" "+kind]
	var text strings.Builder
	for i, item := range items {
		joint := joints[2]
		switch {
		case i == 0:
			joint = ""
		case len(items) == 2:
			joint = joints[0]
		case i == 1:
			joint = joints[1]
		case i == len(items)-1:
			joint = joints[3]
		}
		if strings.HasPrefix(locale, "es") {
			joint = spanishJoint(joint, item)
		}
		text.WriteString(joint)
		text.WriteString(item)
	}
	return text.String(), nil
}

// spanishJoint changes "y" and "o" before a word that starts with the same sound.
func spanishJoint(joint, next string) string {
	starts := func(prefix string) bool {
		return len(next) >= len(prefix) && strings.EqualFold(next[:len(prefix)], prefix)
	}
	switch {
	case joint == " y " && (starts("i") || starts("hi") && !starts("hia") && !starts("hie")):
		return " e "
	case joint == " o " && (starts("o") || starts("ho") || starts("8") || starts("11 ") || next == "11"):
		return " u "
	}
	return joint
}
