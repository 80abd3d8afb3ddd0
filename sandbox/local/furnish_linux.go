package local

import (
	"os"
	"path"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/jail"
)

// furnish gives the sandbox what differs for each start, and so must not be among
// its files: its name, its resolver and its certificate authority.
func (l *launch) furnish() {
	p := &l.plan
	p.CA = l.spec.Gateway().CACertificate()
	p.Files = jail.NameFiles()
	p.Env = append(p.Env, jail.Environment(l.kept.Env)...)
	apt := jail.AptConfig
	if !l.kept.IDs.Range() { // there is no other user to become, or to give a file to
		p.Env = append(p.Env, "TAR_OPTIONS=--no-same-owner")
		apt += `APT::Sandbox::User "root";` + "\n"
	}

	// An image's links must not lead out of it.
	base, err := os.OpenRoot(string(p.Base))
	if err != nil {
		return // then the guest fails, and says why
	}
	defer func() { _ = base.Close() }()
	// A folder here would hide the link that some images have in its place.
	if info, err := base.Lstat(path.Dir(jail.Bundles[0])); err != nil || info.IsDir() {
		p.Links = map[string]string{"/" + jail.Bundles[0]: jail.BundlePath}
	}
	if _, err := base.Lstat("etc/apt"); err == nil {
		p.Files[jail.AptPath] = []byte(apt)
	}
	places := []func(string, int, os.FileMode) (*os.File, error){
		func(name string, flag int, mode os.FileMode) (*os.File, error) {
			return os.OpenFile("/"+name, flag, mode)
		},
	}
	if l.kept.Image != "" {
		places = append([]func(string, int, os.FileMode) (*os.File, error){base.OpenFile}, places...)
	}
	for _, open := range places {
		for _, name := range jail.Bundles {
			f, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				continue
			}
			if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
				p.Roots = l.give(f)
				return
			}
			f.Close()
		}
	}
}
