package intl

import (
	"maps"
	"strconv"
	"strings"
	"time"
)

// DateOptions are those of Intl.DateTimeFormat. An empty string is an absent option.
type DateOptions struct {
	Locale       string `json:"locale"`
	TimeZone     string `json:"timeZone"`
	Hour12       *bool  `json:"hour12"`
	HourCycle    string `json:"hourCycle"`
	Weekday      string `json:"weekday"`
	Era          string `json:"era"`
	Year         string `json:"year"`
	Month        string `json:"month"`
	Day          string `json:"day"`
	Hour         string `json:"hour"`
	Minute       string `json:"minute"`
	Second       string `json:"second"`
	Fraction     int    `json:"fractionalSecondDigits"`
	TimeZoneName string `json:"timeZoneName"`
	DateStyle    string `json:"dateStyle"`
	TimeStyle    string `json:"timeStyle"`
}

// dateData is a file date-LOCALE.
type dateData struct {
	Cycle, Cycle12, Cycle24 string
	Names                   [][]string
	Fields                  []dateField
	Resolved                []map[string]string
	Patterns                [][]int        // an index into Resolved, then indexes into Fields
	ByKey                   map[string]int // see [dateData.pattern]
	Joined                  map[string]int // for a date, a pattern with a field of the type "time"
}

type dateField struct {
	Type, Text   string
	Names, Width int
}

// pattern returns the patterns to use. The second stands for the first one's
// field "time", if it has one.
func (data *dateData) pattern(o DateOptions) (outer, clock []int, err error) {
	cycle := o.HourCycle
	switch {
	case o.Hour == "" && o.TimeStyle == "":
		cycle = ""
	case o.Hour12 != nil && *o.Hour12:
		cycle = data.Cycle12
	case o.Hour12 != nil:
		cycle = data.Cycle24
	case cycle == "":
		cycle = data.Cycle
	}
	key := func(options ...string) string {
		if strings.Join(options, "") == "" {
			return ""
		}
		return strings.Join(options, ",")
	}
	fraction := ""
	if o.Fraction > 0 {
		fraction = "3"
	}
	date, hours := key(o.Weekday, o.Era, o.Year, o.Month, o.Day), key(o.Hour, o.Minute, o.Second, fraction, o.TimeZoneName, cycle)
	whole := date + "|" + hours
	if o.DateStyle != "" || o.TimeStyle != "" {
		whole = key(o.DateStyle, o.TimeStyle, cycle)
	}
	if i, ok := data.ByKey[whole]; ok {
		return data.Patterns[i], nil, nil
	}
	i, hasDate := data.Joined[date]
	if j, hasTime := data.ByKey["|"+hours]; hasDate && hasTime {
		return data.Patterns[i], data.Patterns[j], nil
	}
	return nil, nil, rangeError("This combination of date and time options is not supported here. " +
		"An era must be short and needs a year, fractionalSecondDigits needs second, and hour with second needs minute")
}

// dateFormat is what a set of options selects.
type dateFormat struct {
	data         *dateData
	zone         zone
	outer, clock []int
}

func newDateFormat(o DateOptions) (f dateFormat, err error) {
	if f.data, err = loadJSON[dateData]("date-" + o.Locale); err != nil {
		return f, err
	}
	if f.zone, err = findZone(o.TimeZone); err != nil {
		return f, err
	}
	f.outer, f.clock, err = f.data.pattern(o)
	return f, err
}

// ResolveDate checks the options, and returns the time zone and the components
// as resolvedOptions reports them.
func ResolveDate(o DateOptions) (map[string]string, error) {
	f, err := newDateFormat(o)
	if err != nil {
		return nil, err
	}
	resolved := map[string]string{"timeZone": f.zone.Canonical}
	maps.Copy(resolved, f.data.Resolved[f.outer[0]])
	if f.clock != nil {
		maps.Copy(resolved, f.data.Resolved[f.clock[0]])
	}
	return resolved, nil
}

// FormatDate formats an instant, in milliseconds since 1970.
func FormatDate(o DateOptions, ms int64) ([]Part, error) {
	f, err := newDateFormat(o)
	if err != nil {
		return nil, err
	}
	t, err := f.zone.at(ms)
	if err != nil {
		return nil, err
	}
	var fields []int
	for _, i := range f.outer[1:] {
		if f.data.Fields[i].Type == "time" {
			fields = append(fields, f.clock[1:]...)
		} else {
			fields = append(fields, i)
		}
	}
	var parts []Part
	for _, i := range fields {
		field := f.data.Fields[i]
		text := f.data.text(field, o, t)
		if field.Type == "timeZoneName" {
			if text, err = f.zone.name(o.Locale, field.Text, t); err != nil {
				return nil, err
			}
		}
		if n := len(parts) - 1; n >= 0 && field.Type == "literal" && parts[n].Type == "literal" {
			parts[n].Value += text
		} else {
			parts = append(parts, Part{field.Type, text})
		}
	}
	return parts, nil
}

// JoinDate returns the text of a date's parts. Like V8, it has a plain space
// where they have a narrow one.
func JoinDate(parts []Part) string {
	return strings.ReplaceAll(Join(parts), "\u202f", " ")
}

func (data *dateData) text(f dateField, o DateOptions, t time.Time) string {
	names := data.Names[f.Names]
	switch f.Type {
	case "era":
		return names[min(max(t.Year(), 0), 1)]
	case "year":
		year := max(t.Year(), 1-t.Year())
		if f.Width == 2 {
			return pad(strconv.Itoa(year%100), 2)
		}
		return strconv.Itoa(year)
	case "month":
		return names[t.Month()-1]
	case "weekday":
		return names[t.Weekday()]
	case "day":
		return pad(strconv.Itoa(t.Day()), f.Width)
	case "dayPeriod":
		// The last name is for noon, as exactly as the time is shown.
		minutes, seconds := o.Minute != "" || o.TimeStyle != "", o.Second != "" || o.TimeStyle != "" && o.TimeStyle != "short"
		if t.Hour() == 12 && (!minutes || t.Minute() == 0) && (!seconds || t.Second() == 0) {
			return names[24]
		}
		return names[t.Hour()]
	case "hour":
		return names[t.Hour()]
	case "minute":
		return pad(strconv.Itoa(t.Minute()), f.Width)
	case "second":
		return pad(strconv.Itoa(t.Second()), f.Width)
	case "fractionalSecond":
		return pad(strconv.Itoa(t.Nanosecond()/1e6), 3)[:min(o.Fraction, 3)]
	}
	return f.Text
}
