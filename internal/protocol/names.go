package protocol

import (
	"io/fs"
	"slices"
	"strings"
)

// ValidModuleName reports whether name is a clean, relative path on every system.
func ValidModuleName(name string) bool {
	return name != "." && len(name) <= 1024 && fs.ValidPath(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`\<>`, r) })
}

// Reserved reports whether a global of that name cannot be the host's. The list
// is closed: a global that is added later yields to a host's name instead.
func Reserved(name string) bool { return slices.Contains(reserved, name) }

var reserved = strings.Fields(`
	AggregateError Array ArrayBuffer BigInt BigInt64Array BigUint64Array Boolean DataView Date Error EvalError
	Float16Array Float32Array Float64Array Function Infinity Int16Array Int32Array Int8Array Iterator JSON Map Math
	NaN Number Object Promise Proxy RangeError ReferenceError Reflect RegExp Set String Symbol SyntaxError TypeError
	URIError Uint16Array Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakSet
	console decodeURI decodeURIComponent encodeURI encodeURIComponent escape eval globalThis input isFinite isNaN
	parseFloat parseInt undefined unescape clearInterval clearTimeout setInterval setTimeout`)
