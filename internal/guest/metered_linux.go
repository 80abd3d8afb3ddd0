package guest

import (
	"io"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/diskmeter"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// meteredFile is content from the host that fails, as a full disk would, in place of
// giving more than there is room for.
type meteredFile struct {
	io.Reader
	disk *diskmeter.Meter
}

func (f meteredFile) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	if n > 0 {
		if err := f.disk.Admit(int64(n)); err != nil {
			return 0, err
		}
	}
	return n, err
}

// meteredTree is the same for a tree.
type meteredTree struct {
	*fstree.Reader
	disk *diskmeter.Meter
}

func (s *server) incoming(stream *channel.Stream, limits fstree.Limits) meteredTree {
	return meteredTree{fstree.NewReader(stream.Reader(), limits), s.Disk}
}

func (t meteredTree) Read(p []byte) (int, error) { return meteredFile{t.Reader, t.disk}.Read(p) }

func (t meteredTree) Next() (fstree.Entry, error) {
	e, err := t.Reader.Next()
	if err == nil {
		err = t.disk.Admit(diskmeter.LeastFile)
	}
	return e, err
}
