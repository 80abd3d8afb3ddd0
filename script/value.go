package script

import (
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

// Value is an immutable copy of a JavaScript value. The zero Value is undefined.
//
// A host function can take or return a Value, or hold one in a field, to pass
// data on exactly, with the order of its keys.
type Value value.Raw

// Decode stores v in what dst points to, following json tags. Package
// [github.com/paddock-sandbox/paddock/script/js] lists what an any receives.
func (v Value) Decode(dst any) error {
	if err := value.Decode(value.Raw(v), dst); err != nil {
		return newError(CodeSerialization, err, "%v", err)
	}
	return nil
}

// MarshalJSON gives plain data as plain JSON and a BigInt as an exact number.
// Other values become objects with a "$type", which is for display: it is not
// read back.
func (v Value) MarshalJSON() ([]byte, error) { return value.JSON(value.Raw(v)), nil }

// UnmarshalJSON keeps the order of keys, and makes a BigInt of an integer that
// a number cannot hold.
func (v *Value) UnmarshalJSON(data []byte) error {
	raw, _, err := value.FromJSON(data, 1<<30)
	if err == nil {
		*v = Value(raw)
	}
	return err
}

// String returns the text of MarshalJSON.
func (v Value) String() string { return string(value.JSON(value.Raw(v))) }

func (v Value) bytes() []byte { return value.Raw(v).Bytes() }

func trustedValue(b []byte) Value { return Value(value.Trusted(b)) }

func (v Value) isUndefined() bool { return wire.Tag(v.bytes()[0]) == wire.Undefined }
