package egresstest

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func clients(t *testing.T, backend target) {
	b := openWith(t, backend, injecting, Hosts{"api.test": testserver.HTTPS(t, authorized(hello)), "relayed.test": testserver.HTTPS(t, hello), "api.test:80": testserver.HTTP(t, nil, authorized(hello))})
	b.addClient(t)
	b.want(t, "env | grep -i _proxy", "[1]")
	for name, c := range map[string][2]string{
		"curl":          {`curl -sS --http1.1 -w ' %{http_version}' https://api.test/`, "hello 1.1[0]"},
		"curl HTTP2":    {`curl -sS -w ' %{http_version}' https://api.test/`, "hello 2[0]"},
		"curl relayed":  {`curl -sS --cacert upstream.pem --capath /none https://relayed.test/`, "hello[0]"},
		"curl in clear": {`curl -sS http://api.test/`, "no credential\n[0]"},
		"curl blocked":  {`curl -sS --connect-to evil.test:443:api.test:443 https://evil.test/`, "blocked evil.test:443: the policy does not allow"},
		"Python": {`python3 -c "
import ssl, urllib.request
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN  # the default from 3.13
print(urllib.request.urlopen('https://api.test/', context=strict).read().decode(), end='')"`, "hello[0]"},
		"Node": {`node -e "fetch('https://api.test/').then(r => r.text()).then(console.log)"`, "hello\n[0]"},
		"Go":   {`./client get https://api.test/`, "HTTP/2.0 hello[0]"},
	} {
		t.Run(name, func(t *testing.T) {
			b.need(t, strings.Fields(c[0])[0])
			b.want(t, c[0], c[1])
		})
	}
}

func git(t *testing.T, backend target) {
	program, err := exec.LookPath("git")
	testkit.Need(t, err == nil, "git")
	root := t.TempDir()
	check(t, exec.Command(program, "init", "-q", "--bare", "-b", "main", filepath.Join(root, "repo.git")).Run())
	server := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"}}
	b := openWith(t, backend, `allow: {git.test: [{match: {path: {startsWith: /repo.git/}}, transform: [{headers: {Authorization: "Basic ${base64:x-access-token:${secret:KEY}}"}}]}]}`,
		Hosts{"git.test": testserver.HTTPS(t, authorized(server.ServeHTTP))})
	b.need(t, "git")
	b.want(t, `set -e; git clone -q https://git.test/repo.git one; cd one; echo pushed >file; git add file
		git -c user.name=a -c user.email=a@b commit -qm first; git push -q origin HEAD:main
		cd ..; git clone -q https://git.test/repo.git two; cat two/file`, "pushed\n[0]")
	b.want(t, `GIT_TERMINAL_PROMPT=0 git clone -q https://git.test/other.git`, "could not read Username")
}

// makePackages writes a wheel, an npm package and a Debian package into site/.
const makePackages = `set -e; umask 022; mkdir -p site w/demo-1.0.dist-info package deb/DEBIAN deb/opt
	echo 'print("from pip")' >w/demo.py; : >w/demo-1.0.dist-info/RECORD
	printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' >w/demo-1.0.dist-info/METADATA
	printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >w/demo-1.0.dist-info/WHEEL
	(cd w; python3 -m zipfile -c ../site/demo-1.0-py3-none-any.whl *)
	echo '{"name": "@scope/demo", "version": "1.0.0"}' >package/package.json; echo 'console.log("from npm")' >package/index.js
	tar czf site/demo.tgz package
	printf 'Package: paddock-demo\nVersion: 1\nArchitecture: all\nMaintainer: a <a@b>\nDescription: demo\n' >deb/DEBIAN/control
	echo 'from apt' >deb/opt/demo; dpkg-deb --root-owner-group -b deb site/demo.deb >/dev/null`

func packages(t *testing.T, backend target) {
	site := filepath.Join(t.TempDir(), "site")
	serve := func(w http.ResponseWriter, r *http.Request) {
		switch r.RequestURI {
		case "/simple/demo/":
			w.Header().Set("Content-Type", "text/html")
			_, _ = fmt.Fprint(w, `<!DOCTYPE html><a href="/demo-1.0-py3-none-any.whl">demo-1.0-py3-none-any.whl</a>`)
		case "/@scope%2fdemo":
			_, _ = fmt.Fprint(w, `{"name": "@scope/demo", "dist-tags": {"latest": "1.0.0"},
				"versions": {"1.0.0": {"name": "@scope/demo", "version": "1.0.0", "dist": {"tarball": "https://api.test/demo.tgz"}}}}`)
		case "/./Packages":
			deb, _ := os.ReadFile(filepath.Join(site, "demo.deb"))
			_, _ = fmt.Fprintf(w, "Package: paddock-demo\nVersion: 1\nArchitecture: all\nFilename: demo.deb\nSize: %d\nSHA256: %x\n", len(deb), sha256.Sum256(deb))
		default:
			http.ServeFile(w, r, filepath.Join(site, filepath.Base(r.URL.Path)))
		}
	}
	b := openWith(t, backend, injecting, Hosts{"api.test": testserver.HTTPS(t, authorized(serve)), "relayed.test": testserver.HTTP(t, nil, serve)})
	b.need(t, "python3")
	b.need(t, "dpkg-deb")
	b.want(t, makePackages, "[0]")
	check(t, b.Download(t.Context(), "site", site))
	apt := func(source, then string) string {
		return `set -e; echo 'deb [trusted=yes] ` + source + ` ./' >/tmp/sources.list
			o='-qq -o Dir::Etc::SourceList=/tmp/sources.list -o Dir::Etc::SourceParts=/none'
			[ "$(id -u)" = 0 ] || { mkdir -p /tmp/apt/partial; o="$o -o Dir::State::Lists=/tmp/apt -o Dir::Cache=/tmp/apt"; }; apt-get $o update; ` + then
	}
	for _, c := range [][4]string{
		{"pip", "pip", `pip install -q --index-url https://api.test/simple demo && python3 -c 'import demo'`, "from pip\n[0]"},
		{"npm", "npm", `npm install --silent --no-audit --registry https://api.test @scope/demo && node -e 'require("@scope/demo")'`, "from npm\n[0]"},
		{"apt in clear", "apt-get", apt("http://relayed.test", "cd /tmp; apt-get $o download paddock-demo; cmp paddock-demo_1_all.deb /workspace/site/demo.deb; echo same"), "same\n[0]"},
		{"apt", "apt-get", apt("https://api.test", "apt-get $o install paddock-demo; cat /opt/demo"), "from apt\n[0]"},
	} {
		t.Run(c[0], func(t *testing.T) {
			if c[0] == "apt" && backend.Unprivileged {
				t.Skip("only root can install a Debian package")
			}
			b.need(t, c[1])
			b.want(t, c[2], c[3])
		})
	}
}

func postgres(t *testing.T, backend target) {
	cert, err := testserver.Authority().Issue("db.test")
	check(t, err)
	b := openWith(t, backend, `allow: [db.test, "open.test:5432"]`, Hosts{"*.test": storetest.StartPostgresTLS(t, cert)})
	b.need(t, "psql")
	for options, want := range map[string]string{
		"host=db.test sslmode=verify-full sslrootcert=upstream.pem": "t\n[0]",
		"host=db.test":                   "t\n[0]",
		"host=db.test sslsni=0":          "t\n[0]",
		"host=db.test sslmode=disable":   "connect with sslmode=require",
		"host=open.test sslmode=disable": "f\n[0]",
		"host=open.test sslmode=require": "t\n[0]",
		"host=evil.test":                 "could not translate host name",
		"host=evil.test sslmode=require hostaddr=$(getent hosts db.test | cut -d' ' -f1)": "access denied",
	} {
		b.want(t, `psql -Atc 'select ssl from pg_stat_ssl where pid = pg_backend_pid()' "user=postgres `+options+`"`, want)
	}
}
