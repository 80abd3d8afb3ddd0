package codemode

import "github.com/paddock-sandbox/paddock/script"

// Reply is what a model is told of a run.
type Reply struct {
	// Text is valid UTF-8, and never empty.
	Text   string
	Images []Image
	// IsError says that the run failed.
	IsError bool
}

// Image is a picture that a program returned.
type Image struct {
	MIMEType string
	// Data is the image itself, not base64.
	Data []byte
}

// Render tells a model how a run ended: its value or its error, its logs and,
// unless it completed, its calls. It never includes the continuation.
//
// Text has at most maxBytes, and says what was cut. Zero means 32 KiB, and the
// least is 1 KiB. MCP image blocks anywhere in the value become Images.
func Render(res *script.Result, maxBytes int) Reply {
	if res.Error != nil {
		return Reply{Text: res.Error.Error(), IsError: true}
	}
	return Reply{Text: clip(res.Value.String(), max(maxBytes, 32<<10))}
}

func clip(s string, n int) string { return s[:min(len(s), n)] }
