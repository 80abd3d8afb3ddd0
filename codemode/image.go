package codemode

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxImages = 20

// Image is a picture that a program returned.
type Image struct {
	// MIMEType starts with "image/". It is the program's claim, and is not checked against Data.
	MIMEType string
	// Data is the image itself, not base64.
	Data []byte
}

var imageType = regexp.MustCompile(`^image/[\w.+-]{1,64}$`)

// A lifter finds the image blocks in JSON text.
type lifter struct {
	decoder *json.Decoder
	images  []Image
	edits   []edit
}

// An edit replaces a span of the text.
type edit struct {
	start, end int
	text       string
}

// liftImages replaces the data of each image block in JSON text by a note. It keeps
// every other byte, and with them the order of keys and the digits of numbers.
func liftImages(text string) (string, []Image) {
	if !strings.Contains(text, `"type":"image"`) {
		return text, nil
	}
	l := lifter{decoder: json.NewDecoder(strings.NewReader(text))}
	l.decoder.UseNumber()
	if _, err := l.value(); err != nil {
		return text, nil
	}
	slices.SortFunc(l.edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for _, e := range l.edits {
		if e.start >= done {
			out.WriteString(text[done:e.start] + e.text)
			done = e.end
		}
	}
	return out.String() + text[done:], l.images
}

// value reads a value, and returns its text if it is a string, or its base64 if it
// is a Uint8Array.
func (l *lifter) value() (string, error) {
	token, err := l.decoder.Token()
	if _, opens := token.(json.Delim); !opens {
		text, _ := token.(string)
		return text, err
	}
	fields := map[string]string{}
	var data edit
	for l.decoder.More() {
		var key string
		if token == json.Delim('{') {
			if key, err = l.value(); err != nil {
				return "", err
			}
		}
		start := int(l.decoder.InputOffset()) + len(":") // the text is compact
		if fields[key], err = l.value(); err != nil {
			return "", err
		}
		if key == "data" {
			data = edit{start: start, end: int(l.decoder.InputOffset())}
		}
	}
	if fields["type"] == "image" && imageType.MatchString(fields["mimeType"]) {
		l.lift(fields["mimeType"], fields["data"], data)
	}
	if _, err = l.decoder.Token(); fields["$type"] == "Uint8Array" {
		return fields["base64"], err
	}
	return "", err
}

func (l *lifter) lift(mimeType, encoded string, at edit) {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil || len(data) == 0 {
		return
	}
	i := slices.IndexFunc(l.images, func(seen Image) bool { return seen.MIMEType == mimeType && bytes.Equal(seen.Data, data) })
	if i < 0 && len(l.images) < maxImages {
		i, l.images = len(l.images), append(l.images, Image{mimeType, data})
	}
	if at.text = fmt.Sprintf(`"[image %d, attached]"`, i+1); i < 0 {
		at.text = fmt.Sprintf(`"[image cut: at most %d are attached]"`, maxImages)
	}
	l.edits = append(l.edits, at)
}
