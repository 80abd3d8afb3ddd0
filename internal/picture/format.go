package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

const (
	maxInputSide = 65_535
	// maxScans bounds a progressive JPEG, in which a few bytes cost a pass over all pixels.
	maxScans   = 500
	decodeTime = 30 * time.Second
)

var errNoPixels = errors.New("the image has no pixels")

type format struct {
	name, magic string
	// cost is the most that its decoder holds for a pixel, in bytes.
	cost   int64
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
}

// formats stands in for the registry of package image, to which an application may add any decoder.
var formats = []format{
	{"png", "\x89PNG", 16, png.DecodeConfig, png.Decode},
	{"jpeg", "\xff\xd8", 16, jpeg.DecodeConfig, jpeg.Decode},
	{"gif", "GIF8", 16, gif.DecodeConfig, gif.Decode},
	{"webp", "RIFF", 16, webp.DecodeConfig, webp.Decode},
	{"bmp", "BM", 16, bmp.DecodeConfig, bmp.Decode},
	{"tiff", "II*\x00", 40, tiff.DecodeConfig, tiff.Decode},
	{"tiff", "MM\x00*", 40, tiff.DecodeConfig, tiff.Decode},
}

func (f format) broken(err error) error {
	return fmt.Errorf("it starts as %s, and cannot be decoded: %w", strings.ToUpper(f.name), err)
}

// inspect reads only the header, and returns the memory that decoding may take.
func inspect(data []byte) (f format, c image.Config, cost int64, err error) {
	i := slices.IndexFunc(formats, func(f format) bool { return bytes.HasPrefix(data, []byte(f.magic)) })
	switch {
	case len(data) == 0:
		return f, c, 0, errors.New("it is empty")
	case i < 0 && bytes.Contains(data[:min(len(data), 4<<10)], []byte("<svg")):
		return f, c, 0, errors.New("SVG cannot be shown: read it as text, or save or convert it as PNG, for example with rsvg-convert")
	case i < 0:
		return f, c, 0, errors.New("it is not a PNG, JPEG, GIF, WebP, BMP or TIFF image")
	case len(data) > 20 && string(data[8:16]) == "WEBPVP8X" && data[20]&2 != 0:
		return f, c, 0, errors.New("an animated WebP cannot be shown: save one frame of it as PNG")
	case len(data) > MaxInput:
		return f, c, 0, fmt.Errorf("it is larger than the limit of %d MiB: scale it down first", MaxInput>>20)
	}
	f = formats[i]
	if c, err = f.config(newHurried(data)); err != nil {
		return f, c, 0, f.broken(err)
	} else if c.ColorModel == color.CMYKModel {
		f.cost = 25
	}
	switch cost = int64(c.Width) * int64(c.Height) * f.cost; {
	case min(c.Width, c.Height) < 1:
		err = errNoPixels
	case max(c.Width, c.Height) > maxInputSide || cost > maxCost:
		err = fmt.Errorf("it has %d×%d pixels, and the limit is %d million, and %d on a side: scale it down first", c.Width, c.Height, maxCost/f.cost/1e6, maxInputSide)
	case f.name == "jpeg" && bytes.Count(data, []byte("\xff\xda")) > maxScans:
		err = fmt.Errorf("it has more than %d scans", maxScans)
	}
	return f, c, cost, err
}

// hurried fails once decoding has taken too long. Reading is all that a decoder can be stopped by.
type hurried struct {
	data     *bytes.Reader
	deadline time.Time
}

var errSlow = fmt.Errorf("it took more than %v", decodeTime)

func newHurried(data []byte) hurried {
	return hurried{bytes.NewReader(data), time.Now().Add(decodeTime)}
}

func (h hurried) Read(b []byte) (int, error) {
	if time.Now().After(h.deadline) {
		return 0, errSlow
	}
	return h.data.Read(b[:min(len(b), 512)])
}

// ReadAt spares TIFF's decoder a buffer as large as the offsets that the file claims.
func (h hurried) ReadAt(b []byte, offset int64) (int, error) {
	if time.Now().After(h.deadline) {
		return 0, errSlow
	}
	return h.data.ReadAt(b, offset)
}
