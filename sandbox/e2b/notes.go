package e2b

import (
	"bytes"
	"crypto/rand"
	"errors"
)

// newMark returns what sets the supervisor's notes apart from a command's output. Its
// first byte is in no UTF-8 text and nowhere else in the mark, and no terminal changes it.
func newMark() []byte { return append([]byte{0xc1}, rand.Text()...) }

const maxNote = 64

// noted is a stream of output with notes in it.
type noted struct {
	mark []byte
	// rest has not been taken yet.
	rest []byte
	// ended says that the note of the command's end has come.
	ended bool
}

// take returns the output up to the next note, and that note if it is whole. It keeps
// what may be the start of one.
func (n *noted) take() (data []byte, note string, err error) {
	at := bytes.Index(n.rest, n.mark)
	if at < 0 {
		if at = bytes.LastIndexByte(n.rest, n.mark[0]); at < 0 || !bytes.HasPrefix(n.mark, n.rest[at:]) {
			at = len(n.rest)
		}
		data, n.rest = n.rest[:at], n.rest[at:]
		return data, "", nil
	}
	data, n.rest = n.rest[:at], n.rest[at:]
	text, after, whole := bytes.Cut(n.rest[len(n.mark):], []byte(";"))
	if len(text) > maxNote || whole && len(text) == 0 {
		return data, "", errors.New("the sandbox reported on a command in an unknown form")
	} else if !whole {
		return data, "", nil
	}
	n.rest = after
	return data, string(text), nil
}

// release gives up what was kept, once it is known to be no note.
func (n *noted) release() (data []byte) {
	data, n.rest = n.rest, nil
	return data
}
