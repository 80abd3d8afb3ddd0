package jail

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A container's files may be from an earlier run, whose workload was root. No file is
// written through a link in its own name, and only regular ones are read.

const (
	workspace = "/workspace"
	// stateDir is where the host keeps the log of patches.
	stateDir = "/var/lib/paddock"
	// imageSuffix marks the image's list of authorities, once a link has taken its place.
	imageSuffix = ".image"
)

// containerEnv is what commands start from. inherited has the image's variables, and the runtime's.
func containerEnv(inherited []string, root bool) []string {
	search := DefaultPath
	image := slices.DeleteFunc(inherited, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		if name == "PATH" {
			search = value
		}
		return name == ClaimVariable || name == "HOME" || name == "HOSTNAME" || strings.HasPrefix(name, "KUBERNETES_")
	})
	if root {
		return Environment(image)
	}
	// pip goes to ~/.local by itself, and npm is told to.
	return append(Environment(image), "HOME="+UserHome, "USER="+UserName, "LOGNAME="+UserName,
		"PATH="+UserHome+"/.local/bin:"+search, "NPM_CONFIG_PREFIX="+UserHome+"/.local")
}

// readRegular returns nil for anything but a regular file of a sane size.
func readRegular(name string) []byte {
	const limit = 4 << 20
	f, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > limit { // those of /proc have no size
		return nil
	}
	content, _ := io.ReadAll(io.LimitReader(f, limit))
	return content
}

func imageRoots() []byte {
	for i, name := range Bundles {
		if target, _ := os.Readlink("/" + name); i == 0 && target == BundlePath {
			name += imageSuffix
		}
		if roots := readRegular("/" + name); roots != nil {
			return roots
		}
	}
	return nil
}

// put gives a file its content. One that the runtime has mounted cannot be replaced.
func put(name string, content []byte) error {
	flags := os.O_CREATE | os.O_EXCL
	if err := errors.Join(os.MkdirAll(path.Dir(name), 0o755), os.RemoveAll(name)); errors.Is(err, unix.EBUSY) {
		flags = os.O_TRUNC
	}
	f, err := os.OpenFile(name, os.O_WRONLY|unix.O_NOFOLLOW|flags, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

// furnishContainer gives the container what a sandbox has. It runs as root.
func furnishContainer(plan *ContainerPlan) error {
	files := NameFiles()
	files[CAPath], files[BundlePath] = plan.CA, slices.Concat(plan.CA, plan.Roots)
	if isFolder(path.Dir(AptPath)) == nil {
		files[AptPath] = []byte(AptConfig)
	}
	addAccount(files, plan.Root)
	err := errors.Join(os.Chdir("/"), makeFolders(plan), checkHome(plan.Home))
	for name, content := range files {
		err = errors.Join(err, put(name, content))
	}
	linkBundle()
	if err != nil {
		return fmt.Errorf("furnish the container: %w", err)
	}
	return nil
}

// addAccount lists the user. Where it runs the commands it comes first, so that its name
// wins over one that the image has for the same number.
func addAccount(files map[string][]byte, root bool) {
	for name, lines := range map[string][2]string{
		"/etc/passwd": {"root:x:0:0:root:/root:/bin/sh\n", fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/sh\n", UserName, UserID, UserHome)},
		"/etc/group":  {"root:x:0:\n", fmt.Sprintf("%s:x:%d:\n", UserName, UserID)},
	} {
		table, line := readRegular(name), []byte(lines[1])
		switch {
		case table == nil:
			files[name] = []byte(lines[0] + lines[1])
		case !root && !bytes.HasPrefix(table, line):
			files[name] = append(line, table...)
		}
	}
}

func makeFolders(plan *ContainerPlan) (err error) {
	home := UserHome
	if plan.Root {
		home = "/root"
	}
	if err = os.MkdirAll("/tmp", 0o755); err == nil && isFolder("/tmp") == nil {
		err = os.Chmod("/tmp", fs.ModeSticky|0o777)
	}
	for _, dir := range []string{workspace, home, stateDir} {
		var stat unix.Stat_t
		if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil || unix.Lstat(dir, &stat) != nil {
			break
		}
		if dir == workspace && stat.Uid == 0 && stat.Mode&0o777 == 0o777 { // as Kubernetes makes a volume
			err = os.Chmod(dir, 0o755)
		}
		if !plan.Root && stat.Uid != UserID {
			err = errors.Join(err, os.Lchown(dir, UserID, UserID))
		}
	}
	return err
}

func checkHome(home string) error {
	if home == "" {
		return nil
	}
	at, err := os.Lstat(home)
	if whole, wholeErr := os.Stat(workspace); err != nil || wholeErr != nil || !os.SameFile(at, whole) && (!at.IsDir() || !showsWorkspace(home)) {
		return fmt.Errorf("the workspace's volume is not mounted at %s too", home)
	}
	return nil
}

// showsWorkspace is for gVisor, which numbers the files of each mount anew.
func showsWorkspace(dir string) bool {
	probe, err := os.MkdirTemp(workspace, ".paddock-")
	if err != nil {
		return false
	}
	_, err = os.Lstat(path.Join(dir, path.Base(probe)))
	return errors.Join(err, os.Remove(probe)) == nil
}

// linkBundle is for programs that heed no variable. Some images have no such place.
func linkBundle() {
	name := "/" + Bundles[0]
	if target, _ := os.Readlink(name); target != BundlePath {
		_ = os.MkdirAll(path.Dir(name), 0o755)
		_ = os.Rename(name, name+imageSuffix)
		_ = os.Symlink(BundlePath, name)
	}
}
