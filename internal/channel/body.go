package channel

import "io"

// Writer returns a writer of Data frames, whose Close sends End. It does not buffer.
func (f *Frames) Writer() io.WriteCloser { return bodyWriter{f} }

type bodyWriter struct{ f *Frames }

func (w bodyWriter) Write(b []byte) (written int, err error) {
	c := NewChunk()
	defer c.Free()
	for written < len(b) {
		n := copy(c.Bytes(), b[written:])
		if err := w.f.SendChunk(Data, c, n); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func (w bodyWriter) Close() error { return w.f.write(End, make([]byte, headerSize)) }

// Upload sends what write produces as Data, and receives the reply. If write fails by
// itself there is no End, so the guest keeps nothing. A guest that fails stops
// reading, and its reply says why.
func (f *Frames) Upload(write func(io.Writer) error) error {
	w := &watchedWriter{WriteCloser: f.Writer()}
	if err := write(w); err != nil && !w.failed {
		return err
	}
	if !w.failed {
		_ = w.Close()
	}
	return f.Receive(nil)
}

type watchedWriter struct {
	io.WriteCloser
	failed bool
}

func (w *watchedWriter) Write(b []byte) (int, error) {
	n, err := w.WriteCloser.Write(b)
	w.failed = w.failed || err != nil
	return n, err
}

// Reader returns a reader of Data frames. Only End or a reply is its io.EOF, so
// a transfer that was cut short never looks whole.
func (f *Frames) Reader() io.Reader { return &bodyReader{f: f} }

type bodyReader struct {
	f    *Frames
	left int
	err  error
}

func (r *bodyReader) Read(b []byte) (int, error) {
	for r.left == 0 && r.err == nil {
		switch kind, size, err := r.f.Next(); {
		case err != nil:
			r.err = err
		case kind == Data:
			r.left = size
		case kind == End && size == 0:
			r.err = io.EOF
		default:
			if r.err = r.f.Conclude(kind, size, nil); r.err == nil {
				r.err = io.EOF
			}
		}
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.f.rw.Read(b[:min(len(b), r.left)])
	r.left -= n
	r.err = unexpected(err)
	return n, r.err
}
