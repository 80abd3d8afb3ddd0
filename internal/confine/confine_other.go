//go:build !linux

package confine

import (
	"os"
	"runtime"
	"time"
)

// Self only ties the process's life to its parent's: this system offers no
// filter that Paddock supports.
func Self(Options) error {
	parent := os.Getppid()
	if runtime.GOOS == "windows" {
		p, err := os.FindProcess(parent)
		if err != nil {
			return err
		}
		go func() {
			_, _ = p.Wait()
			os.Exit(1)
		}()
		return nil
	}
	go func() {
		for os.Getppid() == parent {
			time.Sleep(time.Second)
		}
		os.Exit(1)
	}()
	return nil
}
