package jail

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The root is put together on a tmpfs that only the guest's mount namespace has.
const (
	stage   = "/tmp"
	newRoot = stage + "/root"
	// boot is the top read-only layer, with the mount points and Plan.Files.
	boot = stage + "/boot"
	data = stage + "/data"
)

const readOnly = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV

// root is a sandbox's file system in the making.
type root struct {
	builder
	plan *Plan
	// These name the folders of the plan, through fds.
	base, systemLayer, workspaceLayer, dataDir string
	fds                                        []int
	// These are for the guest, which reads the layers to take a snapshot.
	system, systemBelow, workspaceBelow *os.File
}

// openRoot must run with the host's identity, to reach the host's private folders.
func openRoot(plan *Plan) (*root, error) {
	r := &root{plan: plan}
	r.do("make private", "/", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") })
	for name, from := range map[*string]string{
		&r.base: string(plan.Base), &r.systemLayer: string(plan.System),
		&r.workspaceLayer: string(plan.Workspace), &r.dataDir: string(plan.DataDir),
	} {
		if from != "" {
			*name = r.open(from, &r.fds)
		}
	}
	return r, r.err
}

// assemble mounts everything but /proc. No step follows a link that the workload
// could have left in its data: mount points are checked, or lie in the host's trees.
func (r *root) assemble() error {
	r.tmpfs(stage, 16<<20, 0o755)
	for _, dir := range []string{newRoot, boot, data} {
		r.mkdir(dir, 0o755)
	}
	points := r.fillBoot()
	r.mountData()
	r.systemBelow, r.workspaceBelow = r.openLayer(r.systemLayer, SystemDir), r.openLayer(r.workspaceLayer, WorkspaceDir)

	r.systemOverlay("/", boot)
	for _, point := range points {
		r.do("mount at", point, func() error { return isFolder(newRoot + point) })
	}
	for _, dir := range r.plan.Binds {
		r.bind(dir, newRoot+dir)
		r.restrict(newRoot+dir, unix.AT_RECURSIVE, readOnly)
	}
	for _, dir := range r.plan.Trees {
		r.systemOverlay(dir, "")
	}
	if r.workspaceLayer != "" {
		r.overlay("/workspace", []string{r.workspaceLayer}, WorkspaceDir, "")
	} else {
		r.bind(data+"/"+WorkspaceDir, newRoot+"/workspace")
	}
	if r.plan.Home != "" {
		r.bind(newRoot+"/workspace", newRoot+r.plan.Home)
	}
	r.bind(data+"/tmp", newRoot+"/tmp")
	r.tmpfs(newRoot+"/run", 16<<20, 0o755)
	r.mkdir(newRoot+"/run/lock", 0o1777)
	r.mkdir(newRoot+path.Dir(CAPath), 0o755)
	r.write(newRoot+CAPath, r.plan.CA)
	r.write(newRoot+BundlePath, r.plan.CA)
	if r.plan.Roots != 0 {
		r.fds = append(r.fds, r.plan.Roots)
		r.append(newRoot+BundlePath, r.plan.Roots)
	}
	r.mountDevices()
	return r.err
}

// openLayer opens a layer through a read-only mount that leads nowhere else.
func (r *root) openLayer(layer, name string) (f *os.File) {
	if layer == "" {
		return nil
	}
	at := stage + "/below-" + name
	r.mkdir(at, 0o755)
	r.bind(layer, at)
	r.restrict(at, 0, readOnly)
	r.do("open", at, func() (err error) {
		f, err = os.Open(at)
		return err
	})
	return f
}

// inMemory has the flag for the mounts of data that is in memory. There, a write
// through mmap may show in no time but that of access, which snapshots then need.
func (r *root) inMemory() uintptr {
	if r.dataDir == "" && r.plan.DataMount == 0 {
		return unix.MS_STRICTATIME
	}
	return 0
}

func isFolder(path string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return err
	}
	return unix.ENOTDIR
}

// fillBoot returns the mount points in the root, and the folders that lead to them.
func (r *root) fillBoot() (points []string) {
	points = []string{"/proc", "/sys", "/dev", "/run", "/tmp", "/workspace"}
	if r.plan.Home != "" {
		points = append(points, path.Dir(r.plan.Home), r.plan.Home)
	}
	for _, dir := range slices.Concat(r.plan.Binds, r.plan.Trees) {
		if path.Dir(dir) == "/" {
			points = append(points, dir)
		}
	}
	made := map[string]bool{"/": true}
	var mkdirAll func(dir string)
	mkdirAll = func(dir string) {
		if !made[dir] {
			mkdirAll(path.Dir(dir))
			r.mkdir(boot+dir, 0o755)
			made[dir] = true
		}
	}
	for _, dir := range points {
		mkdirAll(dir)
	}
	for name, content := range r.plan.Files {
		mkdirAll(path.Dir(name))
		r.write(boot+name, content)
	}
	for name, target := range r.plan.Links {
		mkdirAll(path.Dir(name))
		r.symlink(target, boot+name)
	}
	return points
}

func (r *root) mountData() {
	switch {
	case r.dataDir != "":
		r.bind(r.dataDir, data)
		r.restrict(data, 0, unix.MOUNT_ATTR_NODEV)
	case r.plan.DataMount != 0:
		r.fds = append(r.fds, r.plan.DataMount)
		r.do("mount the disk at", data, func() error {
			return unix.MoveMount(r.plan.DataMount, "", unix.AT_FDCWD, data, unix.MOVE_MOUNT_F_EMPTY_PATH)
		})
	default:
		r.mount("tmpfs", data, unix.MS_NODEV|r.inMemory(), tmpfsOptions(r.plan.DataSize, 0o755))
	}
	if workspace := data + "/" + WorkspaceDir; r.workspaceLayer != "" && isFolder(workspace) != nil {
		r.mkdir(workspace, 0o755)
		r.resemble(workspace, r.workspaceLayer) // an overlay's top folder is the upper layer's
	}
	for _, dir := range []string{SystemDir, WorkspaceDir, "work"} {
		r.mkdir(data+"/"+dir, 0o755)
	}
	r.mkdir(data+"/tmp", 0o1777)
	r.do("open", data, func() (err error) {
		r.system, err = os.Open(data + "/" + SystemDir)
		return err
	})
}

// systemOverlay mounts the root, or one of the host's trees. The base's folders
// lie above the host's, so that they belong to the sandbox and can be written to.
func (r *root) systemOverlay(at, top string) {
	name := LayerName(at)
	var lower []string
	if top != "" {
		lower = append(lower, top)
	}
	if layer := r.systemLayer + "/" + name; r.systemLayer != "" && isFolder(layer) == nil {
		lower = append(lower, layer)
	}
	if at == "/" {
		lower = append(lower, r.base)
	} else {
		if isFolder(r.base+at) == nil {
			lower = append(lower, r.open(r.base+at, &r.fds))
		}
		lower = append(lower, r.open(at, &r.fds))
	}
	// Otherwise unmounting would wait for all that anyone has written to the host's disk.
	options := ""
	if r.dataDir != "" {
		options = ",volatile"
	}
	r.overlay(at, lower, SystemDir+"/"+name, options)
}

func (r *root) overlay(at string, lower []string, upper, options string) {
	upper, work := data+"/"+upper, data+"/work/"+LayerName(at)
	r.mkdir(upper, 0o755)
	r.mkdir(work, 0o755)
	if options != "" { // a volatile mount leaves a mark that refuses the next
		r.do("clear", work, func() error { return os.RemoveAll(work + "/work") })
	}
	r.mount("overlay", newRoot+at, unix.MS_NODEV|r.inMemory(), "userxattr,lowerdir="+strings.Join(lower, ":")+",upperdir="+upper+",workdir="+work+options)
}

var devices = []string{"/null", "/zero", "/full", "/random", "/urandom", "/tty"}

func (r *root) mountDevices() {
	const dev = newRoot + "/dev"
	r.tmpfs(dev, 64<<10, 0o755)
	for _, name := range devices {
		r.do("make", dev+name, func() error { return unix.Mknod(dev+name, unix.S_IFREG|0o666, 0) })
		r.bind("/dev"+name, dev+name)
	}
	for name, target := range map[string]string{
		"/fd": "/proc/self/fd", "/stdin": "/proc/self/fd/0", "/stdout": "/proc/self/fd/1", "/stderr": "/proc/self/fd/2", "/ptmx": "pts/ptmx",
	} {
		r.symlink(target, dev+name)
	}
	r.mkdir(dev+"/pts", 0o755)
	r.mkdir(dev+"/shm", 0o755)
	// Devices can be used on a read-only mount, but their times and modes cannot be changed.
	r.restrict(dev, unix.AT_RECURSIVE, unix.MOUNT_ATTR_RDONLY)
	r.mount("devpts", dev+"/pts", unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,max=64")
	r.tmpfs(dev+"/shm", r.plan.SharedMemory, 0o1777)
}

// enter makes the root the guest's own, and lets go of the host's.
func (r *root) enter() error {
	const proc = newRoot + "/proc"
	r.blank(proc + "/1")
	r.bind(proc+"/sys", proc+"/sys")
	r.restrict(proc+"/sys", 0, readOnly)
	for _, name := range []string{"/keys", "/key-users", "/cmdline"} { // these tell of the host
		if err := unix.Access(proc+name, unix.F_OK); !errors.Is(err, unix.ENOENT) {
			r.bind(newRoot+"/dev/null", proc+name)
		}
	}
	r.do("enter", "/", func() error { return pivotTo(newRoot) })
	for _, fd := range r.fds {
		_ = unix.Close(fd)
	}
	for _, dir := range r.plan.Hide { // only now can a link on the way lead nowhere outside
		if isFolder(dir) == nil {
			r.blank(dir)
		}
	}
	return r.err
}

func pivotTo(root string) error {
	return inOrder(
		func() error { return unix.Chdir(root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
	)
}

// hideProc covers /proc for the guest, once the workload has a mount namespace of
// its own. No path that the guest is asked to open then leads to a magic link.
func hideProc() error {
	var b builder
	b.blank("/proc")
	return b.err
}
