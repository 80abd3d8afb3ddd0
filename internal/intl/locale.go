package intl

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const supportedTags = "en en-US en-GB en-IN en-CA en-AU zh zh-CN zh-TW zh-Hans zh-Hant zh-Hans-CN zh-Hant-TW es es-ES es-MX " +
	"hi hi-IN fr fr-FR de de-DE ja ja-JP pt pt-BR pt-PT ru ru-RU ko ko-KR it it-IT ar sv sv-SE"

// Locale is a supported locale.
type Locale struct {
	Tag         string `json:"tag"`         // in canonical case
	Data        string `json:"data"`        // the Locale of number, date and plural options
	Collation   string `json:"collation"`   // the Table of [CollatorOptions]
	CollatorTag string `json:"collatorTag"` // what a Collator reports as its locale
}

// wellFormed matches the outline of a language tag. It is compiled on first use.
var wellFormed = struct {
	sync.Once
	*regexp.Regexp
}{}

func findLocale(tag string) (Locale, bool) {
	for known := range strings.SplitSeq(supportedTags, " ") {
		if len(known) != len(tag) || !strings.EqualFold(known, tag) {
			continue
		}
		language := known[:2]
		l := Locale{Tag: known, Data: language, Collation: "en", CollatorTag: language}
		if slices.Contains([]string{"es", "sv", "ru", "ar", "hi", "zh", "ja", "ko"}, language) {
			l.Collation = language
		}
		if language == "zh" || known == "en-US" {
			l.CollatorTag = known
		}
		switch known {
		case "en-GB", "en-IN", "en-CA", "en-AU", "es-MX", "pt-PT":
			l.Data = known
		case "zh-TW", "zh-Hant", "zh-Hant-TW":
			l.Data, l.Collation = "zh-TW", "zh-TW"
		}
		return l, true
	}
	return Locale{}, false
}

// Supported returns the supported locales among tags, in order and once each.
func Supported(tags []string) ([]Locale, error) {
	var found []Locale
	for _, tag := range tags {
		if l, ok := findLocale(tag); ok {
			if !slices.Contains(found, l) {
				found = append(found, l)
			}
			continue
		}
		wellFormed.Do(func() { wellFormed.Regexp = regexp.MustCompile(`^([a-zA-Z]{2,3}|[a-zA-Z]{5,8})(-[a-zA-Z0-9]{1,8})*$`) })
		if !wellFormed.MatchString(tag) {
			return nil, rangeError("Incorrect locale information provided: %.40q is not a tag such as \"en-US\"", tag)
		}
	}
	return found, nil
}

// Resolve picks the first supported locale of tags. No tags, and the customary
// "default", mean en-US.
func Resolve(tags []string) (Locale, error) {
	found, err := Supported(tags)
	switch {
	case err != nil:
		return Locale{}, err
	case len(found) > 0:
		return found[0], nil
	case len(tags) == 0 || len(tags) == 1 && tags[0] == "default":
		l, _ := findLocale("en-US")
		return l, nil
	}
	return Locale{}, rangeError("The locale %.60q is not supported here. Supported: %s", strings.Join(tags, ", "), strings.ReplaceAll(supportedTags, " ", ", "))
}
