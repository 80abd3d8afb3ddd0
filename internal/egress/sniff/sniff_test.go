package sniff

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

var errWouldWait = errors.New("would wait")

func TestKind(t *testing.T) {
	const waits = Kind(-1)
	for first, want := range map[string]Kind{
		"\x16\x03": TLS, SSLRequest: PostgresTLS, GSSENCRequest: PostgresGSS, "\x00\x00\x00\x29\x00\x03\x00\x00": PostgresStartup,
		"GET / HTTP/1.1\r": HTTP, "M-SEARCH * HTTP/1.0\n": HTTP, "PRI * HTTP/2.0\r\n": HTTP,
		"SSH-2.0-OpenSSH_9 Debian\r\n": Unknown, "GET key\r\n": Unknown, "*1\r\n": Unknown, "AMQP\x00": Unknown, "\x10": Unknown, " ": Unknown,
		"GET /" + strings.Repeat("a", MaxBytes): Unknown,
		"":                                      waits, "\x16": waits, "GET /": waits, SSLRequest[:7]: waits,
	} {
		r := Reader{Source: iotest.OneByteReader(io.MultiReader(strings.NewReader(first), iotest.ErrReader(errWouldWait)))}
		got, err := r.Kind()
		if err != nil {
			got = waits
		}
		if again, _ := io.ReadAll(&r); got != want || string(again) != first {
			t.Errorf("%.30q is %d, want %d; or it was not kept", first, got, want)
		}
	}
}

// oneWay is a connection that reads from a Reader and keeps what is written.
type oneWay struct {
	net.Conn
	io.Reader
	written bytes.Buffer
}

func (c *oneWay) Read(p []byte) (int, error)  { return c.Reader.Read(p) }
func (c *oneWay) Write(p []byte) (int, error) { return c.written.Write(p) }

func vector(data string) string { return string([]byte{byte(len(data) >> 8), byte(len(data))}) + data }

func helloWith(extensions string) string {
	return "\x16\x03\x01" + vector("\x01\x00"+vector("\x03\x03"+strings.Repeat("r", 32)+"\x00"+vector("\x13\x01")+"\x01\x00"+vector(extensions)))
}

func serverName(entries string) string { return "\x00\x00" + vector(vector(entries)) }

func TestHello(t *testing.T) {
	a, b := "\x00"+vector("a.test"), "\x00"+vector("b.test")
	for data, want := range map[string]Hello{
		helloWith(""):            {},
		helloWith(serverName(a)): {ServerName: "a.test"},
		helloWith("\xfe\x0d" + vector("x") + serverName(a)): {ServerName: "a.test", ECH: true},
	} {
		if got, err := (&Reader{Source: strings.NewReader(data)}).Hello(); got != want || err != nil {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
	for name, data := range map[string]string{
		"two names":      helloWith(serverName(a + b)),
		"two extensions": helloWith(serverName(a) + serverName(b)),
		"an empty name":  helloWith(serverName("\x00" + vector(""))),
		"another type":   helloWith(serverName("\x01" + vector("a.test"))),
		"a cut one":      helloWith(serverName(a) + "\x00"),
		"two hellos":     "\x16\x03\x01" + vector(helloWith(serverName(a))[5:]+helloWith(serverName(b))[5:]),
		"empty records":  "\x16\x03\x01\x00\x00",
		"too large":      "\x16\x03\x01" + vector("\x01\x01\x00\x00"),
		"tiny records":   "\x16\x03\x01" + vector("\x01\x00\xff\x00") + strings.Repeat("\x16\x03\x01\x00\x01x", MaxBytes),
	} {
		if _, err := (&Reader{Source: strings.NewReader(data)}).Hello(); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// FuzzHello checks that crypto/tls never finds another name in a hello that is accepted.
func FuzzHello(f *testing.F) {
	real := &oneWay{Reader: strings.NewReader("")}
	_ = tls.Client(real, &tls.Config{ServerName: "a.test"}).Handshake()
	if hello, err := (&Reader{Source: bytes.NewReader(real.written.Bytes())}).Hello(); err != nil || hello.ServerName != "a.test" {
		f.Fatal(hello, err)
	}
	f.Add(real.written.Bytes())
	small := helloWith(serverName("\x00" + vector("a.test")))
	f.Add([]byte(small))
	f.Add([]byte("\x16\x03\x01" + vector(small[5:7]) + "\x16\x03\x01" + vector(small[7:])))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := &Reader{Source: iotest.HalfReader(bytes.NewReader(data))}
		_, _ = r.Kind()
		hello, err := r.Hello()
		if again, _ := io.ReadAll(r); !slices.Equal(again, data) {
			t.Fatal("the bytes were not kept")
		}
		if err != nil {
			return
		}
		_ = tls.Server(&oneWay{Reader: bytes.NewReader(data)}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			if info.ServerName != hello.ServerName {
				t.Errorf("read %q, and crypto/tls %q", hello.ServerName, info.ServerName)
			}
			return nil, io.EOF
		}}).Handshake()
	})
}
