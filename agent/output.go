package agent

import (
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/excerpt"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

const (
	maxOutputText   = 256 << 10
	maxOutputImages = 10
	// Once the results of one reply have maxReplyResults bytes, the others have abridgedText.
	maxReplyResults, abridgedText = 16 << 20, 1 << 10
)

// scratch is where tools keep files of their own, below the workspace. It is in
// snapshots, and is left out of [Result.Changes].
const scratch = ".paddock"

// failure is an output that tells the model what it did wrong.
func failure(format string, args ...any) Output {
	return Output{Text: fmt.Sprintf(format, args...), IsError: true}
}

// told is what a model may know of a tool's error, which can hold the host's secrets.
func told(tool string, err error) Output {
	if public, ok := errors.AsType[*js.Error](err); ok {
		return failure("%s", public.Message)
	}
	return failure("The call to %s failed.", tool)
}

// fitted returns an output that any model accepts.
func (o Output) fitted() Output {
	images := o.Images
	o.Text, o.Images = excerpt.Ends(o.Text, maxOutputText, ""), nil
	for i, image := range images {
		if i == maxOutputImages {
			o.Text += fmt.Sprintf("\n[%d more images are left out]", len(images)-i)
			break
		} else if fit, err := fitImage(image.Data); err != nil {
			o.Text += fmt.Sprintf("\n[image %d is left out: %v]", i+1, err)
		} else {
			o.Images = append(o.Images, fit)
		}
	}
	if o.Text == "" && len(o.Images) == 0 {
		o.Text = "(no output)"
	}
	return o
}

func (o Output) bytes() int {
	size := len(o.Text)
	for _, image := range o.Images {
		size += len(image.Data)
	}
	return size
}

func (o Output) abridged() Output {
	if o.bytes() > abridgedText {
		o.Text, o.Images = excerpt.Ends(o.Text, abridgedText, "")+"\n[This result is cut short, and has no images, as those before it are too large. Make fewer calls at a time.]", nil
	}
	return o
}

// forProgram is an output as the outcome of a host function.
func (o Output) forProgram() (script.Value, error) {
	switch {
	case o.IsError:
		return script.Value{}, &js.Error{Name: "ToolError", Message: o.Text}
	case o.Value != nil:
		return valueOf(o.Value)
	case len(o.Images) == 0:
		return valueOf(o.Text)
	}
	blocks := []map[string]string{{"type": "text", "text": o.Text}}
	for _, image := range o.Images {
		blocks = append(blocks, map[string]string{"type": "image", "mimeType": image.MIMEType, "data": base64.StdEncoding.EncodeToString(image.Data)})
	}
	return valueOf(blocks)
}

func valueOf(v any) (script.Value, error) {
	raw, _, err := value.Encode(v, 4*maxArguments)
	return script.Value(raw), err
}
