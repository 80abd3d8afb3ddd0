package picture

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
)

var red, white = color.RGBA{255, 0, 0, 255}, color.RGBA{255, 255, 255, 255}

func filled(w, h int, c color.Color) *image.RGBA {
	img := image.NewRGBA(image.Rect(0, 0, w, h))
	draw.Draw(img, img.Rect, image.NewUniform(c), image.Point{}, draw.Src)
	return img
}

func encoded(format string, img image.Image) []byte {
	var b bytes.Buffer
	_ = map[string]func(io.Writer, image.Image) error{
		"png": png.Encode, "bmp": bmp.Encode,
		"jpeg": func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) },
		"gif":  func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) },
		"tiff": func(w io.Writer, m image.Image) error {
			return tiff.Encode(w, m, &tiff.Options{Compression: tiff.Deflate})
		},
	}[format](&b, img)
	return b.Bytes()
}

// samples are 40 by 20 pixels of red.
func samples() map[string][]byte {
	all := map[string][]byte{}
	for _, format := range []string{"png", "jpeg", "gif", "bmp", "tiff"} {
		all[format] = encoded(format, filled(40, 20, red))
	}
	all["lossless webp"], _ = base64.StdEncoding.DecodeString("UklGRhwAAABXRUJQVlA4TA8AAAAvJ8AEAAcQ/Y/+ByKi/wEA")
	all["lossy webp"], _ = base64.StdEncoding.DecodeString("UklGRlIAAABXRUJQVlA4IEYAAACwAwCdASooABQAPjEYikOiIaEStAAgAwSzgDsAfgB+AAAzJjXcAAD+96KX//2Mx+0Z/klf//wZj+DMfwZj/4T1WNH4AAAA")
	return all
}

// fit checks what holds of every result, and returns its pixels.
func fit(t *testing.T, data []byte) (Picture, image.Image) {
	t.Helper()
	p, err := Fit(data)
	if err != nil {
		t.Fatal(err)
	}
	img, format, err := image.Decode(bytes.NewReader(p.Data))
	if err != nil || p.MIMEType != "image/"+format || format != "png" && format != "jpeg" || img.Bounds().Size() != p.Size ||
		max(p.Size.X, p.Size.Y) > 1568 || len(p.Data) > 2<<20 {
		t.Fatalf("got %s of %v and %d bytes, which is %s: %v", p.MIMEType, p.Size, len(p.Data), format, err)
	}
	if again, err := Fit(p.Data); err != nil || !bytes.Equal(again.Data, p.Data) {
		t.Fatalf("fitting it again changed it: %v", err)
	}
	return p, img
}

func near(got color.Color, want color.RGBA) bool {
	c := color.RGBAModel.Convert(got).(color.RGBA)
	apart := func(a, b uint8) uint8 { return max(a, b) - min(a, b) }
	return max(apart(c.R, want.R), apart(c.G, want.G), apart(c.B, want.B), apart(c.A, want.A)) < 40
}

func TestFormats(t *testing.T) {
	for name, data := range samples() {
		p, img := fit(t, data)
		if p.Size != image.Pt(40, 20) || !near(img.At(39, 19), red) || bytes.Equal(p.Data, data) != (name == "png" || name == "jpeg") {
			t.Errorf("%s: got %v of %v in %d bytes", name, img.At(39, 19), p.Size, len(p.Data))
		}
		if _, err := Fit(data[:len(data)*3/4]); err == nil {
			t.Errorf("%s: a part of the file was taken for an image", name)
		}
	}
}

func TestScaling(t *testing.T) {
	for from, to := range map[image.Point]image.Point{{1568, 9}: {1568, 9}, {1569, 9}: {1568, 9}, {100, 3136}: {50, 1568}, {20000, 1}: {1568, 1}} {
		src := filled(from.X, from.Y, red)
		p, img := fit(t, encoded("png", src))
		if p.Size != to || p.Original != from || !near(img.At(0, 0), red) || !near(img.At(to.X-1, to.Y-1), red) {
			t.Errorf("%v became %v, from %v to %v", p.Original, p.Size, img.At(0, 0), img.At(to.X-1, to.Y-1))
		}
	}
	if _, img := fit(t, encoded("png", filled(2000, 10, color.Transparent))); !near(img.At(5, 5), white) {
		t.Errorf("what was transparent is %v", img.At(5, 5))
	}
	noise := image.NewNRGBA(image.Rect(0, 0, 900, 900))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	if p, _ := fit(t, encoded("png", noise)); p.MIMEType != "image/jpeg" {
		t.Errorf("3 MB of noise became %s", p.MIMEType)
	}
}

func TestAPhotoIsTurnedUpright(t *testing.T) {
	src := filled(1600, 64, white)
	draw.Draw(src, image.Rect(0, 0, 32, 32), image.NewUniform(red), image.Point{}, draw.Src)
	plain := encoded("jpeg", src)
	// Exif names an orientation by where the first row and column belong.
	for turn, corner := range map[byte]image.Point{1: {0, 0}, 2: {1, 0}, 3: {1, 1}, 4: {0, 1}, 5: {0, 0}, 6: {1, 0}, 7: {1, 1}, 8: {0, 1}, 9: {0, 0}} {
		exif := "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(turn) + "\x00\x00\x00\x00\x00\x00"
		p, img := fit(t, slices.Concat(plain[:2], []byte(exif), plain[2:]))
		if got := img.At(corner.X*(p.Size.X-1), corner.Y*(p.Size.Y-1)); !near(got, red) || (p.Size.Y == 1568) != (turn >= 5 && turn <= 8) {
			t.Errorf("orientation %d: %v pixels, with %v in the corner", turn, p.Size, got)
		}
	}
}

func claiming(w, h uint32) []byte {
	data := samples()["png"]
	binary.BigEndian.PutUint32(data[16:], w)
	binary.BigEndian.PutUint32(data[20:], h)
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	return data
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestRefusalsTakeNoMemory(t *testing.T) {
	for want, data := range map[string][]byte{
		"empty":               nil,
		"not a PNG":           []byte("hello"),
		"convert it as PNG":   []byte(`<?xml version="1.0"?>` + "\n<svg/>"),
		"5001×5000 pixels":    claiming(5001, 5000),
		"65535 on a side":     claiming(70000, 1),
		"limit of 20 MiB":     append(samples()["png"], make([]byte, MaxInput)...),
		"more than 500 scans": append(samples()["jpeg"], bytes.Repeat([]byte("\xff\xda"), 500)...),
		"animated WebP":       []byte("RIFF\x16\x00\x00\x00WEBPVP8X\x0a\x00\x00\x00\x02\x00\x00\x00\x08\x00\x00\x08\x00\x00"),
		"it starts as TIFF":   []byte("II*\x00\xff\xff\xff\x7f"),
		"it starts as WEBP":   []byte("RIFF\xff\xff\xff\x7fWAVE"),
		"65535×65535 pixels":  []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00"),
		"has no pixels":       []byte("GIF89a\x00\x00\x00\x00\x00\x00\x00"),
	} {
		var err error
		if n := allocated(func() { _, err = Fit(data) }); n > 1<<20 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v after %d bytes, want %q", err, n, want)
		}
	}
}

func TestAResultIsNotDecodedAgain(t *testing.T) {
	p, _ := fit(t, encoded("bmp", filled(800, 800, red)))
	if n := allocated(func() { _, _ = Fit(p.Data) }); n > 800*800 {
		t.Errorf("it took %d bytes", n)
	}
}

func TestADecoderThatPanicsOrDawdles(t *testing.T) {
	defer func(real []format) { formats = real }(formats)
	formats = []format{{"png", "\x89PNG", 16, png.DecodeConfig, func(io.Reader) (image.Image, error) { panic("a fault") }}}
	for range 5 { // more than may run at once
		if _, err := Fit(claiming(3, 3)); err == nil || !strings.Contains(err.Error(), "a fault") {
			t.Fatalf("got %v", err)
		}
	}
	for name, data := range samples() {
		if _, _, err := image.Decode(hurried{data: bytes.NewReader(data)}); err == nil {
			t.Errorf("%s was decoded after its deadline", name)
		}
	}
}

func FuzzFit(f *testing.F) {
	for _, data := range samples() {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Fit(data); err == nil {
			fit(t, data)
		}
	})
}
