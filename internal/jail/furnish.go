package jail

import "slices"

// Hostname is that of every sandbox.
const Hostname = "paddock"

// DefaultPath is the PATH of an image that sets none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var defaultEnv = []string{
	"PATH=" + DefaultPath, "HOME=/root", "USER=root", "LOGNAME=root", "LANG=C.UTF-8",
	// The system's Python is the sandbox's own, so there is nothing to break.
	"PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_ROOT_USER_ACTION=ignore", "PIP_DISABLE_PIP_VERSION_CHECK=1",
	"NPM_CONFIG_UPDATE_NOTIFIER=false", "DEBIAN_FRONTEND=noninteractive",
}

// bundleVariables are how programs with a list of their own are told of another.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NPM_CONFIG_CAFILE",
	"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "DENO_CERT",
}

// Bundles are where distributions keep the public roots, starting with the commonest.
var Bundles = []string{"etc/ssl/certs/ca-certificates.crt", "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "etc/ssl/ca-bundle.pem", "etc/ssl/cert.pem"}

// The file that tells apt of the bundle, and its content.
const (
	AptPath   = "/etc/apt/apt.conf.d/99paddock"
	AptConfig = `Acquire::https::CAInfo "` + BundlePath + `";` + "\n"
)

// Environment is what commands start from in an image with these variables. Later entries win.
func Environment(image []string) []string {
	env := append(slices.Concat(defaultEnv, image), "NODE_EXTRA_CA_CERTS="+CAPath)
	for _, name := range bundleVariables {
		env = append(env, name+"="+BundlePath)
	}
	return env
}

// NameFiles give a sandbox its name and its resolver, by absolute path.
func NameFiles() map[string][]byte {
	return map[string][]byte{
		"/etc/hostname":    []byte(Hostname + "\n"),
		"/etc/hosts":       []byte("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " + Hostname + "\n"),
		"/etc/resolv.conf": []byte("nameserver " + Resolver + "\n"),
	}
}
