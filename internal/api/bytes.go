package api

import "unicode/utf8"

// Bytes is content that is text if it is UTF-8. At most one field is set.
type Bytes struct {
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty" doc:"Takes the place of text for bytes that are not UTF-8."`
}

// BytesOf returns data in the form that suits it.
func BytesOf(data []byte) Bytes {
	if utf8.Valid(data) {
		return Bytes{Text: string(data)}
	}
	return Bytes{Base64: data}
}

// Data returns the content.
func (b Bytes) Data() []byte { return append([]byte(b.Text), b.Base64...) }
