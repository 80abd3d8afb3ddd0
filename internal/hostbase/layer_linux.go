package hostbase

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

var folders = map[string]uint32{
	"root": 0o700, "home": 0o755, "home/user": 0o755, "mnt": 0o755, "opt": 0o755, "srv": 0o755, "var/tmp": 0o1777, "var/log/apt": 0o755,
	"var/cache/apt/archives/partial": 0o755, "var/lib/apt/lists/partial": 0o755, "var/lib/dpkg/updates": 0o755,
	"var/lib/dpkg/info": 0o755, "etc/profile.d": 0o755,
}

const ordinaryUser = 1000

var generated = map[string]string{
	"etc/passwd": "root:x:0:0:root:/root:/bin/sh\ndaemon:x:1:1::/:/usr/sbin/nologin\n_apt:x:42:65534::/nonexistent:/usr/sbin/nologin\n" +
		"user:x:1000:1000::/home/user:/bin/sh\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
	"etc/group":         "root:x:0:\ndaemon:x:1:\nadm:x:4:\ntty:x:5:\nshadow:x:42:\nstaff:x:50:\nusers:x:100:\nuser:x:1000:\nnogroup:x:65534:\n",
	"etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\nservices: files\nprotocols: files\n",
	"etc/pam.d/other":   "auth required pam_rootok.so\naccount required pam_permit.so\npassword required pam_deny.so\nsession required pam_permit.so\n",
	"etc/profile":       "for script in /etc/profile.d/*.sh; do [ -r \"$script\" ] && . \"$script\"; done\nunset script\n",
}

var links = map[string]string{
	"etc/localtime": "/usr/share/zoneinfo/UTC", "etc/mtab": "/proc/self/mounts", "var/run": "/run", "var/lock": "/run/lock",
}

// copied is what programs in /usr need from elsewhere. It is a list, rather than all
// that /usr links to, because that includes /etc/environment and package managers' tokens.
var copied = []string{
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-*.path",
	"/etc/os-release", "/etc/debian_version", "/etc/protocols", "/etc/services", "/etc/mime.types", "/etc/magic", "/etc/inputrc",
	"/etc/locale.alias", "/etc/terminfo", "/etc/fonts", "/etc/groff", "/etc/manpath.config", "/etc/texmf", "/etc/ImageMagick-*", "/etc/libreoffice",
	"/etc/matplotlibrc", "/etc/python3*", "/etc/R/Makeconf", "/etc/R/Renviron", "/etc/R/ldpaths", "/etc/R/repositories",
	"/etc/java*/security", "/etc/java*/*.cfg", "/etc/java*/logging.properties", "/etc/maven/m2.conf", "/etc/maven/logging",
	"/etc/ssl/openssl.cnf", "/etc/ssl/certs/*.0", "/etc/ssl/certs/java", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies",
	"/etc/apt/sources.list", "/etc/apt/sources.list.d", "/etc/apt/trusted.gpg.d", "/etc/apt/keyrings", "/etc/dpkg/origins",
	"/var/lib/dpkg/status", "/var/lib/dpkg/arch", "/var/lib/dpkg/diversions", "/var/lib/dpkg/alternatives",
	"/var/lib/dpkg/info/format", "/var/lib/dpkg/info/*.list",
}

// certificateLinks lead, on Debian, through /etc/ssl/certs/NAME.pem, where people also keep keys.
var certificateLink = regexp.MustCompile(`^/etc/ssl/certs/[0-9a-f]{8}\.0$`)

// userInfo is the credentials in a URL.
var userInfo = regexp.MustCompile(`://[^/\s]*@`)

const maxCopied = 32 << 20

// writer adds entries, with the folders that lead to them.
type writer struct {
	out  *fstree.Writer
	seen map[string]bool
	err  error
}

func (w *writer) add(e fstree.Entry, content []byte) {
	if w.seen[e.Path] || w.err != nil {
		return
	}
	if e.Path != "." {
		w.add(fstree.Entry{Path: path.Dir(e.Path), Kind: fstree.Dir, Mode: 0o755}, nil)
	}
	w.seen[e.Path], e.Size = true, int64(len(content))
	if w.err == nil {
		w.err = w.out.Add(e, bytes.NewReader(content))
	}
}

// WriteLayer writes the generated layer as a stream of package fstree.
func (h Host) WriteLayer(out io.Writer) error {
	w := &writer{out: fstree.NewWriter(out), seen: map[string]bool{}}
	for name, mode := range folders {
		e := fstree.Entry{Path: name, Kind: fstree.Dir, Mode: mode}
		if name == "home/user" {
			e.UID, e.GID = ordinaryUser, ordinaryUser
		}
		w.add(e, nil)
	}
	for name, text := range generated {
		if _, err := os.Stat("/bin/bash"); err == nil {
			text = strings.ReplaceAll(text, ":/bin/sh\n", ":/bin/bash\n")
		}
		w.add(fstree.Entry{Path: name, Kind: fstree.File, Mode: 0o644}, []byte(text))
	}
	for name, target := range links {
		w.add(fstree.Entry{Path: name, Kind: fstree.Symlink, Mode: 0o777, Target: target}, nil)
	}
	for _, name := range topFolders {
		if target, err := os.Readlink(name); err == nil {
			w.add(fstree.Entry{Path: name[1:], Kind: fstree.Symlink, Mode: 0o777, Target: target}, nil)
		}
	}
	for _, pattern := range copied {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			if reachable(path.Dir(name)) {
				w.copy(name)
			}
		}
	}
	w.skeleton(h.Trees)
	if w.err != nil {
		return w.err
	}
	return w.out.Close()
}

func isPublic(info fs.FileInfo) bool {
	if info.IsDir() {
		return info.Mode()&0o005 == 0o005
	}
	return info.Mode()&0o004 != 0
}

// reachable reports whether every user of the host can list dir.
func reachable(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && isPublic(info) && (dir == "/" || reachable(path.Dir(dir)))
}

// copy adds what every user of the host can read at name and below it.
func (w *writer) copy(name string) {
	info, err := os.Lstat(name)
	if err != nil || !isPublic(info) {
		return
	}
	e := fstree.Entry{Path: name[1:], Mode: uint32(info.Mode().Perm()), ModTime: fstree.Nanos(info.ModTime())}
	switch {
	case info.IsDir():
		e.Kind = fstree.Dir
		w.add(e, nil)
		entries, _ := os.ReadDir(name)
		for _, entry := range entries {
			w.copy(path.Join(name, entry.Name()))
		}
	case info.Mode()&fs.ModeSymlink != 0:
		resolve := os.Readlink
		if certificateLink.MatchString(name) {
			resolve = filepath.EvalSymlinks
		}
		if e.Target, err = resolve(name); err == nil {
			e.Kind = fstree.Symlink
			w.add(e, nil)
		}
	case info.Mode().IsRegular() && info.Size() <= maxCopied:
		content, err := os.ReadFile(name)
		if strings.HasPrefix(name, "/etc/apt/sources.list") {
			content = userInfo.ReplaceAll(content, []byte("://"))
		}
		if e.Kind = fstree.File; err == nil {
			w.add(e, content)
		}
	}
}

// maxSkeleton bounds the time and disk that the layer takes, at 4 KiB for a folder.
const maxSkeleton = 6000

// skeleton repeats the host's folders, empty. An overlay takes a folder's owner from
// its highest layer, so the sandbox's root can write in these. It cannot in the
// host's own, and this way it never needs to be the owner of the host's files.
func (w *writer) skeleton(trees []string) {
	// Folders that packages share come before those that belong to one.
	var shared, private []string
	shared = slices.Clone(trees)
	for count := 0; count < maxSkeleton && len(shared)+len(private) > 0; count++ {
		queue := &shared
		if len(shared) == 0 {
			queue = &private
		}
		dir := (*queue)[0]
		*queue = (*queue)[1:]
		info, err := os.Lstat(dir)
		if err != nil || !isPublic(info) {
			continue
		}
		w.add(fstree.Entry{Path: dir[1:], Kind: fstree.Dir, Mode: 0o755, ModTime: fstree.Nanos(info.ModTime())}, nil)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			switch child := path.Join(dir, entry.Name()); {
			case !entry.IsDir():
			case isShared(child):
				shared = append(shared, child)
			default:
				private = append(private, child)
			}
		}
	}
}

// sharedFolder matches the places deep in /usr where several packages put files,
// and all of what pip has installed, which it must be able to upgrade.
var sharedFolder = regexp.MustCompile(`^/usr/(local/)?(` +
	`share/(man|locale|perl5|fonts|icons/hicolor)/.*|lib(64)?/[^/]+-linux-[^/]+/perl5/.*|lib(64)?/[^/]+/[^/]+|share/[^/]+/[^/]+` +
	`)$|^/usr/local/lib(64)?/python[^/]+/.*$`)

func isShared(dir string) bool { return strings.Count(dir, "/") <= 3 || sharedFolder.MatchString(dir) }
