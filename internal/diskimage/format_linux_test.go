package diskimage

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestCopiedDisksAreSound(t *testing.T) {
	program, err := findMkfs()
	testkit.Need(t, err == nil, "e2fsprogs")
	var m Formatter
	large, small := Shape{Size: 16 << 30, Lasting: true}, Shape{Size: 8 << 20, UID: 7}
	for i, shape := range []Shape{large, large, small, small} {
		f, err := os.Create(filepath.Join(t.TempDir(), "disk"))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		before := m.last.Load()
		if err := m.Format(t.Context(), f, shape); err != nil {
			t.Fatal(err)
		}
		if copied := m.last.Load() == before; copied != (i%2 == 1) {
			t.Errorf("disk %d: copied is %t", i, copied)
		}
		if out, err := exec.Command(filepath.Join(filepath.Dir(program), "fsck.ext4"), "-fn", f.Name()).CombinedOutput(); err != nil {
			t.Errorf("disk %d: %v: %s", i, err, out)
		}
		// What a sandbox writes must not reach the next.
		if _, err := f.WriteAt(make([]byte, 1<<20), 0); err != nil {
			t.Fatal(err)
		}
	}
}
