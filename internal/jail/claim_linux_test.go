package jail

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listening starts a guest's wait for key. dial connects to it, and claimed gets the outcome.
func listening(t *testing.T, key Key, wait time.Duration) (dial func() net.Conn, claimed <-chan error) {
	config, err := guestTLS(key.ForGuest())
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	outcome := make(chan error, 1)
	go func() {
		_, err := awaitClaim(listener, config, wait)
		outcome <- err
	}()
	return func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		return conn
	}, outcome
}

func claim(conn net.Conn, config *tls.Config) error {
	return channel.NewFrames(tls.Client(conn, config)).Receive(nil)
}

func TestOnlyTheKeyClaimsAndOnlyOnce(t *testing.T) {
	key := Key{1}
	dial, claimed := listening(t, key, time.Minute)
	right, err := key.HostTLS()
	must(t, err)

	// All of these accept the guest, so that it is the one to refuse.
	given, err := base64.RawURLEncoding.DecodeString(key.ForGuest())
	must(t, err)
	_, guest := key.pairs()
	stranger, _ := Key{2}.pairs()
	wrong := map[string]*tls.Config{"no key": right.Clone(), "TLS 1.2": right.Clone(), "the host's certificate alone": right.Clone()}
	wrong["no key"].Certificates = nil
	wrong["TLS 1.2"].MinVersion, wrong["TLS 1.2"].MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	wrong["the host's certificate alone"].Certificates = []tls.Certificate{{Certificate: right.Certificates[0].Certificate, PrivateKey: stranger}}
	for what, own := range map[string]ed25519.PrivateKey{"another key": stranger, "the key in the pod's spec": ed25519.NewKeyFromSeed(given[32:])} {
		wrong[what], err = pinned(own, public(guest))
		must(t, err)
	}
	for what, config := range wrong {
		if claim(dial(), config) == nil {
			t.Errorf("%s claimed the guest", what)
		}
	}

	var stalled net.Conn
	for range 2 * maxAttempts {
		stalled = dial()
		_, err := io.WriteString(stalled, "\x16\x03")
		must(t, err)
	}
	must(t, claim(dial(), right))
	must(t, <-claimed)
	if claim(dial(), right) == nil {
		t.Error("the guest was claimed twice")
	}
	if _, err := stalled.Read(make([]byte, 1)); err == nil || strings.Contains(err.Error(), "timeout") {
		t.Errorf("a stalled attempt was left open: %v", err)
	}
}

func TestHostRefusesAnotherGuest(t *testing.T) {
	dial, _ := listening(t, Key{1}, time.Minute)
	config, err := Key{2}.HostTLS()
	must(t, err)
	if err := tls.Client(dial(), config).Handshake(); err == nil || !strings.Contains(err.Error(), "wrong key") {
		t.Errorf("got %v", err)
	}
}

func TestNobodyClaims(t *testing.T) {
	_, claimed := listening(t, Key{1}, time.Millisecond)
	if err := <-claimed; err == nil || !strings.Contains(err.Error(), "within 1ms") {
		t.Errorf("got %v", err)
	}
}
