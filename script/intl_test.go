package script_test

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/script"
)

// evaluateAll returns each expression's value as JSON, or "!name: message".
func evaluateAll(t *testing.T, runner *script.Runner, expressions []string) []string {
	t.Helper()
	source := "return [() => " + strings.Join(expressions, ",\n() => ") + "].map(f => { try { return JSON.stringify(f()) } catch (e) { return '!' + e } })"
	var values []string
	if err := mustRun(t, runner, script.Request{Source: source}).Decode(&values); err != nil {
		t.Fatal(err)
	}
	return values
}

// TestIntlEqualsNode runs what testdata/intl/corpus.ts printed. INTL_CORPUS names
// a larger corpus. A few cases may be refused, but none may differ.
func TestIntlEqualsNode(t *testing.T) {
	data, err := os.ReadFile(cmp.Or(os.Getenv("INTL_CORPUS"), "testdata/intl/golden.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	runner := newRunner(t, script.Config{})
	lines, refused := slices.Collect(strings.Lines(string(data))), 0
	for batch := range slices.Chunk(lines, 250) {
		var expressions, wants []string
		for _, line := range batch {
			var pair [2]string
			if err := json.Unmarshal([]byte(line), &pair); err != nil {
				t.Fatal(err)
			}
			expressions, wants = append(expressions, pair[0]), append(wants, pair[1])
		}
		for i, got := range evaluateAll(t, runner, expressions) {
			switch {
			case got == wants[i], got[0] == '!' && strings.HasPrefix(got, wants[i]+":"):
			case got[0] == '!' && strings.Contains(got, "is not supported here"):
				refused++
				t.Logf("refused %s: %s", expressions[i], got)
			default:
				t.Errorf("%s\n got %s\nwant %s", expressions[i], got, wants[i])
			}
		}
	}
	if t.Logf("%d cases, %d refused", len(lines), refused); refused*100 >= len(lines)*7 {
		t.Error("too many cases are refused")
	}
}

func TestIntlEverydayUses(t *testing.T) {
	cases := [][2]string{
		{`(1234567.891).toLocaleString('en-US')`, `"1,234,567.891"`},
		{`new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' }).format(1234.5)`, `"$1,234.50"`},
		{`new Date('2026-03-05T12:00:00Z').toLocaleDateString('en-US', { year: 'numeric', month: 'long', day: 'numeric', timeZone: 'UTC' })`, `"March 5, 2026"`},
		{`['banana', 'Apple', 'cherry', 'Äpfel'].sort((a, b) => a.localeCompare(b))`, `["Äpfel","Apple","banana","cherry"]`},
		{`['a10', 'A2', 'a1'].sort(new Intl.Collator(undefined, { numeric: true }).compare)`, `["a1","A2","a10"]`},
		{`['Straße'.localeCompare('Strasse', 'de'), 'Straße'.localeCompare('STRASSE', 'de', { sensitivity: 'base' })]`, `[1,0]`},
		{`[1000, 2e6].map(Intl.NumberFormat('en', { notation: 'compact' }).format)`, `["1K","2M"]`},
		{`new Date(0).toLocaleString('sv-SE', { timeZone: 'asia/kolkata' })`, `"1970-01-01 05:30:00"`},
		{`new Date(1.75e12).toLocaleTimeString([], { timeZone: 'America/Los_Angeles', timeZoneName: 'short' })`, `"8:06:40 AM PDT"`},
		{`new Date(0).toLocaleString('default', { month: 'long' })`, `"January"`},
		{`[{}, { hour: 'numeric' }].map(o => new Date(0).toLocaleTimeString('ja', { ...o, hour12: true }))`, `["午前0:00:00","午前12時"]`},
		{`new Date(NaN).toLocaleDateString()`, `"Invalid Date"`},
		{`Intl.DateTimeFormat().resolvedOptions().timeZone`, `"UTC"`},
		{`Math.abs(Intl.DateTimeFormat('en', { year: 'numeric' }).format() - new Date().getFullYear()) <= 1`, `true`},
		{`(1234.5).toLocaleString(['tlh', 'de', 'fr'])`, `"1.234,5"`},
		{`Intl.NumberFormat.supportedLocalesOf(['nl', 'EN-gb', 'en-GB', 'ja'])`, `["en-GB","ja"]`},
		{`[Intl.Collator() instanceof Intl.Collator, String(new Intl.NumberFormat()), Intl.Collator.name]`, `[true,"[object Intl.NumberFormat]","Collator"]`},
		{`new (class extends Intl.NumberFormat { twice(n) { return this.format(2 * n) } })('de').twice(1000)`, `"2.000"`},
		{`(o => [1.26.toLocaleString('en', o), (o.maximumFractionDigits = 0, 1.26.toLocaleString('en', o)), 1.26.toLocaleString('en')])({ maximumFractionDigits: 1 })`, `["1.3","1","1.26"]`},
		{`(a => (a.push(a), a.toLocaleString()))([1000])`, `"1,000,"`},
		{`['istanbul'.toLocaleUpperCase('tr'), 'ISPARTA'.toLocaleLowerCase('tr'), 'I'.toLocaleLowerCase()]`, `["İSTANBUL","ısparta","i"]`},
	}
	runner := newRunner(t, script.Config{})
	for _, c := range cases {
		if got := evaluateAll(t, runner, c[:1])[0]; got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestIntlSaysWhatItRefuses(t *testing.T) {
	cases := [][2]string{
		{`(1).toLocaleString('nl-NL')`, `RangeError: The locale "nl-NL" is not supported here. Supported: en, en-US`},
		{`(1).toLocaleString('de-CH')`, `"de-CH" is not supported here`},
		{`'a'.localeCompare('b', 'en-u-kn')`, `"en-u-kn" is not supported here`},
		{`(1).toLocaleString('en_US')`, `RangeError: Incorrect locale information provided: "en_US"`},
		{`(1).toLocaleString('en', { notation: 'scientific' })`, `notation: "scientific" is not supported here. Supported: standard, compact`},
		{`(1).toLocaleString('en', { style: 'currency', currency: 'USD', currencyDisplay: 'name' })`, `Supported: symbol, narrowSymbol, code`},
		{`(1).toLocaleString('en', { style: 'currency' })`, `TypeError: Currency code is required`},
		{`(1).toLocaleString('en', { style: 'unit', unit: 'parsec' })`, `The unit "parsec" is not supported here`},
		{`(1).toLocaleString('en', { numberingSystem: 'arab' })`, `is not supported here. Supported: latn`},
		{`(1).toLocaleString('en', { roundingIncrement: 5 })`, `roundingIncrement: "5" is not supported here`},
		{`new Intl.NumberFormat('en', { style: 'percent', notation: 'compact' })`, `compact notation is not supported here`},
		{`new Intl.NumberFormat().formatRange(1, 2)`, `formatRange is not supported here. Call format`},
		{`new Intl.DateTimeFormat('en', { calendar: 'hebrew' })`, `is not supported here. Supported: gregory`},
		{`new Intl.DateTimeFormat('en', { dayPeriod: 'long' })`, `dayPeriod: "long" is not supported here`},
		{`new Intl.DateTimeFormat('en', { hour: 'numeric', second: 'numeric' })`, `hour with second needs minute`},
		{`new Intl.DateTimeFormat('en', { timeZone: 'Mars/Olympus' })`, `RangeError: Invalid time zone specified: Mars/Olympus`},
		{`new Intl.DateTimeFormat('en', { timeZone: '' })`, `RangeError: Invalid time zone`},
		{`new Intl.DateTimeFormat('en', { timeZone: 'Local' })`, `RangeError: Invalid time zone`},
		{`new Date(0).toLocaleString('en', { hourCycle: 'h24' })`, `without the option hour is not supported here`},
		{`new Intl.DateTimeFormat().format(NaN)`, `RangeError: Invalid time value`},
		{`new Date(-1e12).toLocaleString('en', { timeZone: 'Europe/Amsterdam' })`, `before 1970 in the time zone Europe/Amsterdam is not supported here`},
		{`new Date(-1e12).toLocaleString('en', { timeZone: 'America/New_York', timeZoneName: 'long' })`, `Use timeZoneName: "shortOffset"`},
		{`new Date(1743294600000).toLocaleString('en', { timeZone: 'Europe/Chisinau' })`, `The hour of a clock change`},
		{`new Intl.Collator('de', { collation: 'phonebk' })`, `collation: "phonebk" is not supported here`},
		{`'ཀ'.localeCompare('ཁ')`, `depends on a rare character`},
		{`'é'.repeat(3e6).localeCompare('e')`, `Compare their beginnings`},
		{`'ά'.toLocaleUpperCase('el')`, `is not supported here. Use toUpperCase`},
		{`new Intl.Segmenter()`, `Intl.Segmenter is not supported here. Intl has NumberFormat, DateTimeFormat, Collator`},
		{`Intl.supportedValuesOf('timeZone')`, `Intl.supportedValuesOf is not supported here`},
	}
	runner := newRunner(t, script.Config{})
	for _, c := range cases {
		if got := evaluateAll(t, runner, c[:1])[0]; got[0] != '!' || !strings.Contains(got, c[1]) {
			t.Errorf("%s\n got %s\nwant an error with %s", c[0], got, c[1])
		}
	}
}

// There are more strings here than the guest keeps sort keys for.
func TestIntlSortsManyStrings(t *testing.T) {
	wantValue(t, mustRun(t, newRunner(t, script.Config{}), script.Request{Source: `
		const n = 3001, name = i => (i % 2 ? 'É' : 'e') + i + 'x'.repeat(450)
		const sorted = Array.from({ length: n }, (_, i) => name(i * 1009 % n)).sort((a, b) => a.localeCompare(b, 'fr', { numeric: true }))
		return sorted.every((s, i) => s === name(i))`}), "true")
}
