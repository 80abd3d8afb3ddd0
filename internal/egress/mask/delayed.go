package mask

import (
	"errors"
	"io"
)

// Delayed masks r, and always keeps back as many bytes as the longest secret has, until
// r ends. Unlike [Masker.Reader], it tells nobody whether a guess starts a secret.
func (m *Masker) Delayed(r io.Reader) io.Reader { return &delayed{masker: m, source: r} }

type delayed struct {
	masker    *Masker
	source    io.Reader
	text, out []byte // as it was read, and masked
	ready     int
	err       error
}

func (d *delayed) Read(p []byte) (int, error) {
	for d.ready == 0 && d.err == nil && len(p) > 0 {
		var n int
		n, d.err = d.source.Read(p)
		d.text, d.out = append(d.text, p[:n]...), append(d.out, p[:n]...)
		d.masker.cover(d.out, d.text)
		if d.ready = max(0, len(d.out)-d.masker.longest); errors.Is(d.err, io.EOF) {
			d.ready = len(d.out)
		}
	}
	if d.ready == 0 {
		return 0, d.err
	}
	n := copy(p, d.out[:d.ready])
	d.text, d.out, d.ready = d.text[n:], d.out[n:], d.ready-n
	return n, nil
}
