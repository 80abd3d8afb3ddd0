package pool

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// Program is the executable that workers run.
type Program struct {
	Path string
	// Self means that it is the running executable rather than paddock-guest.
	Self bool
}

// FindProgram returns the named guest, else the paddock-guest beside the
// running executable, else that executable. It never searches PATH.
func FindProgram(named string) (Program, error) {
	if named != "" {
		path, err := filepath.Abs(named)
		if err == nil {
			path, err = exec.LookPath(path)
		}
		return Program{Path: path}, err
	}
	self, err := os.Executable()
	if err != nil {
		return Program{}, fmt.Errorf("it is not set, and the running executable cannot be found: %w", err)
	}
	if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), "paddock-guest")); err == nil && trusted(beside, self) {
		return Program{Path: beside}, nil
	}
	if runtime.GOOS == "linux" {
		self = "/proc/self/exe" // still this program after a deployment replaces the file
	}
	return Program{Path: self, Self: true}, nil
}

// explain adds to a failure to start what the operator can do about it.
func (p Program) explain(err error) error {
	const option = "name it in Config.GuestPath (PADDOCK_GUEST for the command line)"
	if errors.As(err, new(refusal)) {
		return fmt.Errorf("a worker cannot confine itself on this system: %w", err)
	}
	if p.Self {
		return fmt.Errorf("cannot start this executable again as a worker, where init functions run with an empty environment "+
			"and an empty working folder: %w. Install paddock-guest beside it, or %s", err, option)
	}
	return fmt.Errorf("cannot start %s as a worker: %w. Build paddock-guest from this release of Paddock, and %s", p.Path, err, option)
}
