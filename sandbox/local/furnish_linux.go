package local

import (
	"os"
	"path"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/jail"
)

const hostname = "paddock"

var defaultEnv = []string{
	"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "USER=root", "LOGNAME=root", "LANG=C.UTF-8",
	// The system's Python is the sandbox's own, so there is nothing to break.
	"PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_ROOT_USER_ACTION=ignore", "PIP_DISABLE_PIP_VERSION_CHECK=1",
	"NPM_CONFIG_UPDATE_NOTIFIER=false", "DEBIAN_FRONTEND=noninteractive",
}

// bundleVariables are how programs with a list of their own are told of another.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NPM_CONFIG_CAFILE",
	"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "DENO_CERT",
}

// bundles are where distributions keep the public roots, starting with the commonest.
var bundles = []string{"etc/ssl/certs/ca-certificates.crt", "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "etc/ssl/ca-bundle.pem", "etc/ssl/cert.pem"}

// furnish gives the sandbox what differs for each start, and so must not be among
// its files: its name, its resolver and its certificate authority.
func (l *launch) furnish() {
	p := &l.plan
	p.CA = l.spec.Gateway.CACertificate()
	p.Files = map[string][]byte{
		"/etc/hostname":    []byte(hostname + "\n"),
		"/etc/hosts":       []byte("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " + hostname + "\n"),
		"/etc/resolv.conf": []byte("nameserver " + jail.Resolver + "\n"),
	}
	p.Env = append(append(p.Env, defaultEnv...), l.kept.Env...)
	p.Env = append(p.Env, "NODE_EXTRA_CA_CERTS="+jail.CAPath)
	for _, name := range bundleVariables {
		p.Env = append(p.Env, name+"="+jail.BundlePath)
	}
	apt := `Acquire::https::CAInfo "` + jail.BundlePath + `";` + "\n"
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
	if info, err := base.Lstat(path.Dir(bundles[0])); err != nil || info.IsDir() {
		p.Links = map[string]string{"/" + bundles[0]: jail.BundlePath}
	}
	if _, err := base.Lstat("etc/apt"); err == nil {
		p.Files["/etc/apt/apt.conf.d/99paddock"] = []byte(apt)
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
		for _, name := range bundles {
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
