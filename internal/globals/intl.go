package globals

import (
	_ "embed"

	"github.com/paddock-sandbox/paddock/internal/intl"
)

//go:embed intl.ts
var intlSource string

var intlFunctions = map[string]any{
	"resolve":        intl.Resolve,
	"supported":      intl.Supported,
	"currencyDigits": intl.CurrencyDigits,
	"plural":         intl.Plural,
	"compare":        intl.Compare,
	"sortKey":        intl.SortKey,
	"relative":       intl.FormatRelative,
	"list":           intl.FormatList,
	"numberParts":    intl.FormatNumber,
	"resolveDate":    intl.ResolveDate,
	"dateParts":      intl.FormatDate,
	"number": func(o intl.NumberOptions, number string) (string, error) {
		parts, err := intl.FormatNumber(o, number)
		return intl.Join(parts), err
	},
	"date": func(o intl.DateOptions, ms int64) (string, error) {
		parts, err := intl.FormatDate(o, ms)
		return intl.JoinDate(parts), err
	},
}

var intlBindings = []Binding{
	{"Intl", "Intl", 0},
	{"Number.prototype.toLocaleString", "numberToLocaleString", 0},
	{"BigInt.prototype.toLocaleString", "bigIntToLocaleString", 0},
	{"Date.prototype.toLocaleString", "dateToLocaleString", 0},
	{"Date.prototype.toLocaleDateString", "toLocaleDateString", 0},
	{"Date.prototype.toLocaleTimeString", "toLocaleTimeString", 0},
	{"Array.prototype.toLocaleString", "arrayToLocaleString", 0},
	{"TypedArray.prototype.toLocaleString", "arrayToLocaleString", 0},
	{"String.prototype.localeCompare", "localeCompare", 1},
	{"String.prototype.toLocaleUpperCase", "toLocaleUpperCase", 0},
	{"String.prototype.toLocaleLowerCase", "toLocaleLowerCase", 0},
}
