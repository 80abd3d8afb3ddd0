//go:build !unix

package rig

import "os/exec"

func detach(*exec.Cmd) {}
