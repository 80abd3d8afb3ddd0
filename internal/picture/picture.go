// Package picture turns images that nobody vouches for into ones that every model accepts.
package picture

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"slices"
	"sync"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
	"golang.org/x/sync/semaphore"
)

const (
	// MaxInput is the size of the largest file that Fit takes.
	MaxInput = 20 << 20
	// A result's long side has at most maxSide pixels, and its data maxOutput bytes.
	maxSide   = 1568
	maxOutput = 2 << 20

	// maxCost bounds the memory of decoding one image, and sharedCost that of all at once.
	// Each counts as at least leastCost, which bounds how many those are.
	maxCost, sharedCost, leastCost = 400_000_000, 512 << 20, 128 << 20
)

var decoding = semaphore.NewWeighted(sharedCost)

// Picture is a PNG or a JPEG that is known to decode.
type Picture struct {
	MIMEType string
	Data     []byte
	// Original is the size that it had before it was scaled.
	Size, Original image.Point
}

// Fit returns a PNG or JPEG that fits as it is, and converts any other image. Of an
// animation it takes the first frame. Its errors are for a model. It is safe for concurrent use.
func Fit(data []byte) (p Picture, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			p, err = Picture{}, fmt.Errorf("the image cannot be decoded: %v", fault)
		}
	}()
	f, config, cost, err := inspect(data)
	if err != nil {
		return Picture{}, err
	}
	size := image.Pt(config.Width, config.Height)
	p = Picture{MIMEType: "image/" + f.name, Data: data, Size: size, Original: size}
	fits := (f.name == "png" || f.name == "jpeg") && config.ColorModel != color.CMYKModel && max(size.X, size.Y) <= maxSide && len(data) <= maxOutput
	if fits && sound.has(data) {
		return p, nil
	}
	_ = decoding.Acquire(context.Background(), max(cost, leastCost)) // only a context can fail it
	defer decoding.Release(max(cost, leastCost))
	img, err := f.decode(newHurried(data))
	if err != nil {
		return Picture{}, f.broken(err)
	} else if img.Bounds().Empty() {
		return Picture{}, errNoPixels
	}
	if !fits {
		if p, err = convert(img, orientation(data), f.name == "jpeg"); err != nil {
			return Picture{}, err
		}
	}
	sound.add(p.Data)
	return p, nil
}

// convert draws an image upright on white, at a size that fits.
func convert(img image.Image, turn int, photo bool) (Picture, error) {
	from := img.Bounds()
	p := Picture{Original: from.Size()}
	axes := orientations[turn]
	if axes[0] == 0 {
		p.Original = image.Pt(from.Dy(), from.Dx())
	}
	p.Size = p.Original
	if long := max(from.Dx(), from.Dy()); long > maxSide {
		p.Size = image.Pt(max(1, (p.Size.X*maxSide+long/2)/long), max(1, (p.Size.Y*maxSide+long/2)/long))
	}
	// row maps the source to one axis of the result, which it may run against.
	row := func(x, y float64, length int) (a, b, c float64) {
		a, b = x*float64(length)/float64(from.Dx()), y*float64(length)/float64(from.Dy())
		return a, b, max(0, -x-y)*float64(length) - a*float64(from.Min.X) - b*float64(from.Min.Y)
	}
	var m f64.Aff3
	m[0], m[1], m[2] = row(axes[0], axes[1], p.Size.X)
	m[3], m[4], m[5] = row(axes[2], axes[3], p.Size.Y)
	canvas := image.NewRGBA(image.Rectangle{Max: p.Size})
	draw.Draw(canvas, canvas.Rect, image.White, image.Point{}, draw.Src)
	if turn == 1 && p.Size == p.Original {
		draw.Draw(canvas, canvas.Rect, img, from.Min, draw.Over)
	} else {
		draw.BiLinear.Transform(canvas, m, img, from, draw.Over, nil) // unlike Scale, it needs no buffer
	}

	var out bytes.Buffer
	var err error
	if p.MIMEType = "image/png"; !photo {
		err = png.Encode(&out, canvas)
	}
	for quality := 85; err == nil && quality > 0 && (out.Len() == 0 || out.Len() > maxOutput); quality -= 20 {
		out.Reset()
		p.MIMEType, err = "image/jpeg", jpeg.Encode(&out, canvas, &jpeg.Options{Quality: quality})
	}
	p.Data = out.Bytes()
	return p, err
}

// sound has the hashes of recent results, which callers often fit again.
var sound recent

type recent struct {
	mu     sync.Mutex
	hashes [256][sha256.Size]byte
	next   uint8
}

func (r *recent) add(data []byte) {
	hash := sha256.Sum256(data)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hashes[r.next] = hash
	r.next++
}

func (r *recent) has(data []byte) bool {
	hash := sha256.Sum256(data)
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.hashes[:], hash)
}
