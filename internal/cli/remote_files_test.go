package cli

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestAFileThatChangesItsSizeIsNotDownloaded(t *testing.T) {
	for _, size := range []int64{0, 1 << 20} {
		for _, actual := range []int64{0, 1 << 20, 1<<20 + 1} {
			var tree bytes.Buffer
			err := oneFile(&tree, strings.NewReader(strings.Repeat("x", int(actual))), sandbox.FileInfo{Size: size})
			r := fstree.NewReader(&tree, fstree.Limits{})
			_, unread := r.Next()
			if unread == nil {
				_, unread = io.Copy(io.Discard, r)
			}
			if changed := size != actual; errors.Is(err, errResized) != changed || (unread != nil) != changed {
				t.Errorf("%d bytes in place of %d: %v, and then %v", actual, size, err, unread)
			}
		}
	}
}
