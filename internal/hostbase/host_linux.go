package hostbase

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// generation changes with what [Host.WriteLayer] writes.
const generation = 1

// topFolders hold the host's programs. On most systems all but /usr are links into it.
var topFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// packageLists change when the host's packages do.
var packageLists = []string{"/var/lib/dpkg/status", "/lib/apk/db/installed", "/var/lib/rpm/rpmdb.sqlite", "/usr/lib/sysimage/rpm/rpmdb.sqlite"}

// witnesses are looked at before each start, to learn whether the layer is out of date.
var witnesses = slices.Concat(packageLists, []string{
	"/usr", "/usr/bin", "/usr/lib", "/usr/share", "/usr/local", "/usr/local/bin", "/usr/local/lib",
	"/etc/ld.so.cache", "/etc/alternatives", "/etc/os-release", "/etc/ssl/certs", "/var/lib/pacman/local",
})

// Host is the host as it is now.
type Host struct {
	// Trees and Binds are as in the plan of package jail.
	Trees, Binds []string
	// Key names the layer that suits it.
	Key string
}

// Survey looks at the host.
func Survey() (Host, error) {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return Host{}, err
	}
	var h Host
	points := mountPoints(string(mounts))
	for _, dir := range topFolders {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() {
			h.place(dir, points)
		}
	}
	key := sha256.New()
	_, _ = fmt.Fprintln(key, generation, h.Trees, h.Binds)
	for _, name := range witnesses {
		var stat unix.Stat_t
		_ = unix.Stat(name, &stat) // one that is missing is all zeros
		_, _ = fmt.Fprintln(key, stat.Ino, stat.Size, stat.Mtim)
	}
	h.Key = "host-" + hex.EncodeToString(key.Sum(nil)[:12])
	return h, nil
}

// place makes dir an overlay. If it has mounts below it, a user namespace cannot do
// that, so it is read-only but for those of its own folders that have none.
func (h *Host) place(dir string, points []string) {
	whole := func(dir string) bool {
		return !slices.ContainsFunc(points, func(point string) bool { return strings.HasPrefix(point, dir+"/") })
	}
	if whole(dir) {
		h.Trees = append(h.Trees, dir)
		return
	}
	h.Binds = append(h.Binds, dir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		child := path.Join(dir, entry.Name())
		if info, err := entry.Info(); err == nil && info.IsDir() && isPublic(info) && whole(child) && !strings.ContainsAny(child, `,:\`) {
			h.Trees = append(h.Trees, child)
		}
	}
}

func mountPoints(mountinfo string) (points []string) {
	for line := range strings.Lines(mountinfo) {
		if fields := strings.SplitN(line, " ", 6); len(fields) == 6 {
			point, err := strconv.Unquote(`"` + fields[4] + `"`) // white space is in octal
			if err != nil {
				point = fields[4]
			}
			points = append(points, point)
		}
	}
	return points
}

// Identity is the same on machines with the same system and packages. It reads the
// list of packages, so it is not for every start.
func (h Host) Identity() string {
	sum := sha256.New()
	_, _ = fmt.Fprintln(sum, runtime.GOARCH, h.Trees)
	for _, name := range append([]string{"/etc/os-release"}, packageLists...) {
		if f, err := os.Open(name); err == nil {
			_, _ = io.Copy(sum, f)
			f.Close()
		}
	}
	entries, _ := os.ReadDir("/var/lib/pacman/local")
	for _, entry := range entries {
		_, _ = fmt.Fprintln(sum, entry.Name())
	}
	return "host-" + hex.EncodeToString(sum.Sum(nil))
}
