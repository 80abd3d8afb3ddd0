package treetest

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

const childVariable = "PADDOCK_TREETEST_CHILD"

// InNamespace runs the test again as root of new user and mount namespaces with one
// id. It returns true in that child, and false in the parent once the child has passed.
func InNamespace(t *testing.T) bool { return again(t, 0) }

// Unprivileged is InNamespace for an ordinary user, with no capabilities.
func Unprivileged(t *testing.T) bool { return again(t, 1000) }

func again(t *testing.T, id int) bool {
	t.Helper()
	if os.Getenv(childVariable) == t.Name() {
		return true
	}
	child := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), childVariable+"="+t.Name())
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getgid(), Size: 1}},
	}
	out, err := child.CombinedOutput()
	testkit.Need(t, child.ProcessState != nil, "user namespaces")
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// Mount mounts a filesystem on a new folder, in a test that is [InNamespace].
func Mount(t *testing.T, kind, options string) string {
	t.Helper()
	dir := t.TempDir()
	Must(t, unix.Mount(kind, dir, kind, 0, options))
	t.Cleanup(func() { Must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}
