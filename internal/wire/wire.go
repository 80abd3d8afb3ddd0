// Package wire defines the bytes in which a JavaScript value crosses between a
// worker and its host. Continuations store these bytes, so the meaning of a
// tag never changes.
//
// A value is a tag and its payload. Counts and offsets are unsigned varints,
// and text is a count and that many bytes of WTF-8 (UTF-8 in which a lone
// surrogate takes three bytes). Offsets count from the first byte of the whole
// value and point backwards, so any part can be read without a table.
package wire

// Tag is the first byte of a value, without its [Shared] bit.
type Tag byte

// The tags, with their payloads. Those from Array on have an identity.
const (
	Undefined Tag = iota
	Null
	False
	True
	Int    // signed varint within ±MaxSafeInteger
	Float  // IEEE 754 double, little-endian
	String // text
	BigInt // 0 or 1 (negative), count, big-endian magnitude
	Holes  // count above 0; only among the elements of an Array
	Ref    // offset of an earlier tag that has the Shared bit
	Array  // length, elements
	Object // count, that many keys as text, that many values
	Like   // offset of an earlier Object whose keys this one has, values
	Date   // milliseconds as a double, count of further nanoseconds, zone offset in seconds as a signed varint
	RegExp // source text, flags text
	Map    // count, that many pairs of values
	Set    // count, that many values
	Binary // Kind, count, that many bytes with elements little-endian
	Error  // name text, message text, count, that many pairs of key text and value
)

// Shared marks a value that a later Ref names. Plain data has no such value,
// and its readers track no identities.
const Shared = 0x80

const (
	// MaxDepth is how deeply values may nest.
	MaxDepth = 1000
	// MaxSafeInteger is JavaScript's Number.MAX_SAFE_INTEGER.
	MaxSafeInteger = 1<<53 - 1
	// MaxArrayLength is the length of JavaScript's longest array.
	MaxArrayLength = 1<<32 - 1
	// MaxDate is the largest magnitude of a valid Date, in milliseconds.
	MaxDate = 8.64e15
	// MaxBigIntBytes bounds a BigInt's magnitude, as the engine does.
	MaxBigIntBytes = 1 << 17
)

// Kind says which class holds the bytes of a Binary.
type Kind byte

// The kinds of Binary.
const (
	ArrayBuffer Kind = iota
	DataView
	Uint8ClampedArray
	Int8Array
	Uint8Array
	Int16Array
	Uint16Array
	Int32Array
	Uint32Array
	BigInt64Array
	BigUint64Array
	Float16Array
	Float32Array
	Float64Array
	// NumKinds is one more than the last Kind.
	NumKinds
)

var kinds = [NumKinds]struct {
	name  string
	width int
}{
	{"ArrayBuffer", 1}, {"DataView", 1}, {"Uint8ClampedArray", 1}, {"Int8Array", 1}, {"Uint8Array", 1},
	{"Int16Array", 2}, {"Uint16Array", 2}, {"Int32Array", 4}, {"Uint32Array", 4},
	{"BigInt64Array", 8}, {"BigUint64Array", 8}, {"Float16Array", 2}, {"Float32Array", 4}, {"Float64Array", 8},
}

// String returns the name of the JavaScript class.
func (k Kind) String() string { return kinds[k].name }

// Width returns the bytes in one element.
func (k Kind) Width() int { return kinds[k].width }
