package worker

import (
	"io"
	"os"
)

type pipes struct {
	io.Reader
	io.Writer
	spin bool // has no effect here
}

func openPipes(in, out int) *pipes {
	return &pipes{Reader: os.NewFile(uintptr(in), "host"), Writer: os.NewFile(uintptr(out), "host")}
}

func (*pipes) prepare() error { return nil }
