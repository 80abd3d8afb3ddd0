//go:build !linux

package rig

import (
	"errors"
	"os"
	"os/exec"
)

func detach(*exec.Cmd) {}

func waitForLock(string) (*os.File, error) { return nil, errors.ErrUnsupported }
