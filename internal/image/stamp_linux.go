package image

import (
	"fmt"
	"io/fs"
	"syscall"
)

// changeStamp tells apart the files of reproducible builds, which share a
// modification time and, as tar pads them, often a size.
func changeStamp(info fs.FileInfo) string {
	st := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(st.Ino, st.Ctim.Nano())
}
