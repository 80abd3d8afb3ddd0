package snapstore

import (
	"fmt"
	"hash/maphash"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// shape checks that a listing is a tree that can be restored.
type shape struct {
	layer   bool
	last    string
	folders []string        // those around the last entry
	files   []uint64        // hashes of the paths that a hard link may name
	indexed map[uint64]bool // takes them over, once there is one
	linked  map[string]bool // what hard links name
}

var pathSeed = maphash.MakeSeed()

func (s *shape) check(e *fstree.Entry) error {
	parent, _ := fstree.Split(e.Path)
	for len(s.folders) > 0 && s.folders[len(s.folders)-1] != parent {
		s.folders = s.folders[:len(s.folders)-1]
	}
	var why string
	switch {
	case s.last == "" && (e.Path != "." || e.Kind != fstree.Dir):
		why = "comes in place of the root folder"
	case s.last != "" && (len(s.folders) == 0 || fstree.Compare(s.last, e.Path) >= 0):
		why = "lies below a link or a file, or is out of order"
	case !s.layer && (e.Opaque || e.Kind == fstree.Whiteout):
		why = "is a deletion, which only a layer can have"
	case e.Kind == fstree.Dir:
		s.folders = append(s.folders, e.Path)
	case e.Kind == fstree.Hardlink:
		if !s.link(e.Target) {
			why = "is a hard link to no earlier file"
		}
	case e.Kind != fstree.Whiteout:
		s.files = append(s.files, maphash.String(pathSeed, e.Path))
	}
	if s.last = e.Path; why != "" {
		return fmt.Errorf("%w: %q %s", fstree.ErrInvalid, e.Path, why)
	}
	return nil
}

func (s *shape) link(target string) bool {
	if s.indexed == nil {
		s.indexed, s.linked = map[uint64]bool{}, map[string]bool{}
	}
	for _, h := range s.files {
		s.indexed[h] = true
	}
	s.files, s.linked[target] = s.files[:0], true
	return s.indexed[maphash.String(pathSeed, target)]
}
