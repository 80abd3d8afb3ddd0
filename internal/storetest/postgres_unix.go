//go:build unix

package storetest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// StartPostgres runs a PostgreSQL server until the test ends, on a Unix socket
// only, and returns the URL of an empty database for its superuser. The URL has
// a query, so "&user=name" or "&dbname=name" can be added. No role needs a password.
func StartPostgres(t testing.TB) (url string) {
	t.Helper()
	return "postgres:///postgres?host=" + startPostgres(t, nil, "-p", "5432", "-c", "listen_addresses=") + "&port=5432&user=postgres&sslmode=disable"
}

// StartPostgresTLS is StartPostgres on a loopback port, where the server offers TLS.
func StartPostgresTLS(t testing.TB, cert *tls.Certificate) netip.AddrPort {
	t.Helper()
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	must(t, err)
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	addr := netip.MustParseAddrPort(free.Addr().String())
	startPostgres(t, map[string]*pem.Block{"server.crt": {Type: "CERTIFICATE", Bytes: cert.Certificate[0]}, "server.key": {Type: "PRIVATE KEY", Bytes: key}},
		"-p", strconv.Itoa(int(addr.Port())), "-c", "listen_addresses=127.0.0.1", "-c", "ssl=on")
	return addr
}

// startPostgres puts files in the data folder, and returns the folder of the socket.
func startPostgres(t testing.TB, files map[string]*pem.Block, options ...string) string {
	t.Helper()
	bin := findPostgres()
	testkit.Need(t, bin != "", "PostgreSQL's initdb and postgres")

	// t.TempDir may be too long for a socket, and is closed to other users.
	dir, err := os.MkdirTemp("/tmp", "paddock-pg-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	owner := unprivileged(t)
	if owner != nil {
		must(t, os.Chown(dir, int(owner.Uid), int(owner.Gid)))
	}
	data := filepath.Join(dir, "data")
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), append(args, "-D", data)...)
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	if out, err := command("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	for name, block := range files {
		must(t, os.WriteFile(filepath.Join(data, name), pem.EncodeToMemory(block), 0o600))
		if owner != nil {
			must(t, os.Chown(filepath.Join(data, name), int(owner.Uid), int(owner.Gid)))
		}
	}

	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	server := command("postgres", append(options, "-k", dir, "-c", "max_connections=200", "-c", "fsync=off")...)
	server.Stdout, server.Stderr = log, log
	exited := supervise(t, server)
	testkit.Eventually(t, "PostgreSQL is ready", func() bool {
		select {
		case <-exited:
			out, _ := os.ReadFile(log.Name())
			t.Fatalf("postgres exited:\n%s", out)
		default:
		}
		status, _ := os.ReadFile(filepath.Join(data, "postmaster.pid"))
		return strings.Contains(string(status), "\nready")
	})
	return dir
}

// supervise starts the server, and stops it when the test ends or this process
// dies. The channel closes when it has exited.
func supervise(t testing.TB, server *exec.Cmd) <-chan struct{} {
	t.Helper()
	must(t, server.Start())
	// The input of the guard ends when this process does, however that happens.
	guard := exec.Command("/bin/sh", "-c", `read line; kill -QUIT "$0"`, strconv.Itoa(server.Process.Pid))
	_, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = server.Wait()
		if guard.Process != nil {
			_ = guard.Process.Kill()
			_ = guard.Wait()
		}
	}()
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		<-exited
	})
	must(t, err)
	return exited
}

// findPostgres returns a folder with both initdb and postgres, or "".
func findPostgres() string {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	slices.Reverse(debian)
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), debian...) {
		has := func(name string) bool {
			_, err := exec.LookPath(filepath.Join(dir, name))
			return err == nil
		}
		if filepath.IsAbs(dir) && has("initdb") && has("postgres") {
			return dir
		}
	}
	return ""
}

// unprivileged returns whom to run as in place of root, which PostgreSQL
// refuses. For any other user it returns nil.
func unprivileged(t testing.TB) *syscall.Credential {
	t.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	testkit.Need(t, err == nil, "a user named postgres or nobody")
	uid, err := strconv.Atoi(account.Uid)
	must(t, err)
	gid, err := strconv.Atoi(account.Gid)
	must(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
