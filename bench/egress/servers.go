package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress/authority"
)

const (
	downloadSize = 1 << 30
	replySize    = 1024
)

func listen() (net.Listener, netip.AddrPort, error) {
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	return l, netip.MustParseAddrPort(l.Addr().String()), nil
}

// startServer serves until the process ends.
func startServer(ca *authority.Authority) (netip.AddrPort, error) {
	l, addr, err := listen()
	if err != nil {
		return addr, err
	}
	zeros := make([]byte, 1<<20)
	mux := http.NewServeMux()
	mux.HandleFunc("/download", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(downloadSize))
		for range downloadSize / len(zeros) {
			_, _ = w.Write(zeros) // the client counts
		}
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+key {
			_, _ = w.Write(zeros[:replySize])
		}
	})
	config := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return ca.Issue(cmp.Or(hello.ServerName, "127.0.0.1"))
	}}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" || strings.HasPrefix(r.URL.Path, "/crowd/") { // which mux would redirect
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		} else if !strings.HasPrefix(r.URL.Path, "/more/") {
			mux.ServeHTTP(w, r)
		}
	})
	go func() { _ = http.Serve(tls.NewListener(l, config), handler) }()
	return addr, nil
}

// startPeer starts mitmdump, which writes its certificate into the bench's folder.
func (b *bench) startPeer() (stop func(), err error) {
	l, addr, err := listen()
	if err != nil {
		return nil, err
	}
	_ = l.Close()
	b.proxy = addr.String()
	cmd := exec.Command("mitmdump", "--quiet", "--listen-host", "127.0.0.1", "--listen-port", fmt.Sprint(addr.Port()), "--set", "confdir="+b.dir,
		"--set", "ssl_verify_upstream_trusted_ca=upstream.pem", "--modify-headers", "/~q/Authorization/Bearer "+key)
	cmd.Dir = b.dir
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(100 * time.Millisecond) {
		if conn, err := net.Dial("tcp", b.proxy); err == nil {
			return stop, conn.Close()
		}
	}
	stop()
	return nil, errors.New("mitmdump did not start")
}
