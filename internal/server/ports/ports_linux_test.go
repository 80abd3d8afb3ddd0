package ports_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/ports"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const webServer = `
import base64, hashlib, http.server
class Site(http.server.BaseHTTPRequestHandler):
    def say(self, text): self.wfile.write(text if isinstance(text, bytes) else text.encode())
    def do_GET(self):
        if self.path == '/socket':
            accept = base64.b64encode(hashlib.sha1((self.headers['Sec-WebSocket-Key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11').encode()).digest())
            self.say(b'HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ' + accept + b'\r\n\r\n')
            size, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
            self.say(bytes([129, size] + [b ^ mask[i % 4] for i, b in enumerate(self.rfile.read(size))]))
            self.rfile.read(1)
        elif self.path == '/garbage': self.say('no\r\n\r\n')
        elif self.path == '/status': self.say('HTTP/1.1 099 Low\r\n\r\n')
        else: self.say('HTTP/1.0 200 OK\r\nSet-Cookie: a=b; DOMAIN =localhost; Path=/\r\nX-Accel-Redirect: /v1\r\n\r\nguest ' + self.path)
    def do_POST(self):
        self.say('HTTP/1.0 200 OK\r\n\r\n')
        while size := int(self.rfile.readline(), 16): self.say(self.rfile.read(size + 2)[:-2])
site = http.server.ThreadingHTTPServer(('127.0.0.1', 8000), Site)
print('ready', flush=True)
site.serve_forever()
`

type site struct {
	servertest.Client
	t            *testing.T
	sandbox, url string
	// browser reaches the server whatever the host, as with a wildcard in the DNS.
	browser *http.Client
}

func newSite(t *testing.T) site {
	c := servertest.Shared(t).Tenant(t)
	s := site{Client: c, t: t, sandbox: c.Sandbox(t, api.NewSandbox{})}
	testkit.Need(t, c.Sh(t, s.sandbox, "command -v python3 || true") != "", "python3")
	servertest.Call[any](t, c, "POST "+s.sandbox+"/processes", api.Command{Args: []string{"python3", "-c", webServer}})
	output := c.Open(t, "GET "+s.sandbox+"/processes/1/output", nil).Body
	for lines := bufio.NewScanner(output); lines.Scan() && !strings.Contains(lines.Text(), "ready"); {
	}
	output.Close()
	s.url = s.port(8000)
	s.browser = browserOf(c)
	return s
}

func browserOf(c servertest.Client) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(c.URL, "http://"))
	}}}
}

func (s site) port(n int) string {
	return servertest.Call[api.Port](s.t, s.Client, fmt.Sprint("POST ", s.sandbox, "/ports/", n), nil).URL
}

func (s site) get(url string) (int, http.Header, string) {
	s.t.Helper()
	res, err := s.browser.Get(url)
	if err != nil {
		s.t.Fatal(err)
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return res.StatusCode, res.Header, string(body)
}

func (s site) want(url string, status int, text string) {
	s.t.Helper()
	if got, _, body := s.get(url); got != status || !strings.Contains(body, text) {
		s.t.Errorf("%s: got %d %.200q, want %d %q", url, got, body, status, text)
	}
}

func TestAPortIsAnOriginOfItsOwn(t *testing.T) {
	s := newSite(t)
	label, domain, _ := strings.Cut(strings.TrimPrefix(s.port(65535), "http://"), ".")
	if len(label) > 63 || domain != strings.Replace(s.URL, "http://127.0.0.1", "localhost", 1) {
		t.Errorf("got %s.%s", label, domain)
	}
	for _, path := range []string{"/", "/healthz", "/console/", "/v1/openapi.json", "//a/../%2Fb?x=1;y"} {
		s.want(s.url+path, 200, "guest /"+strings.TrimLeft(path, "/"))
	}
	s.want(strings.Replace(strings.ToUpper(s.url), ".LOCALHOST", ".LOCALHOST.", 1)+"/healthz", 200, "guest")
	if _, h, _ := s.get(s.url); h.Get("Set-Cookie") != "a=b; Path=/" || h.Get("X-Accel-Redirect") != "" || h.Get("Referrer-Policy") != "same-origin" {
		t.Errorf("got %v", h)
	}
	id, other := s.sandbox[len("/v1/sandboxes/"):], s.Sandbox(t, api.NewSandbox{})[len("/v1/sandboxes/"):]
	token := strings.Split(strings.Split(s.url, ".")[0], "-")[2]
	for _, host := range []string{
		"8001-" + id + "-" + token, "08000-" + id + "-" + token, "8000-" + id + "." + token, "8000-" + other + "-" + token,
		"8000-" + id + "-" + token[1:], "8000-" + id, "8000-" + strings.Repeat("0", 20) + "-" + token,
	} {
		s.want("http://"+host+"."+domain+"/healthz", 404, "leads to no sandbox's port")
	}
	for _, host := range []string{domain, "8000-" + id + "-" + token + ".example"} {
		if _, _, body := s.get("http://" + host + "/healthz"); strings.Contains(body, "guest") {
			t.Errorf("%s reached the port", host)
		}
	}
	s.want(s.port(8001), 422, "nothing listens on port 8001")
	s.want(s.url+"/garbage", 422, "gave no HTTP answer")
	s.want(s.url+"/status", 422, "no status 99")
	s.Refused(t, api.Invalid, "65535", "POST "+s.sandbox+"/ports/0", nil)

	servertest.Call[any](t, s.Client, "POST "+s.sandbox+"/pause", nil)
	s.want("http://8000-"+id+"-0."+domain, 404, "")
	if state := servertest.Call[api.Sandbox](t, s.Client, "GET "+s.sandbox, nil).State; state != api.Paused {
		t.Errorf("a wrong token left it %s", state)
	}
	s.want(s.url, 200, "guest")
	servertest.Call[any](t, s.Client, "DELETE "+s.sandbox, nil)
	s.want(s.url, 404, "leads to no sandbox's port")
}

func TestPortsStreamAndCountAsRequests(t *testing.T) {
	s := newSite(t)
	body, feed := io.Pipe()
	res, err := s.browser.Post(s.url, "text/plain", io.MultiReader(strings.NewReader("first\n"), body))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	echoed := bufio.NewReader(res.Body)
	for _, want := range []string{"first\n", "next\n"} {
		if got, err := echoed.ReadString('\n'); got != want {
			t.Fatalf("got %q, %v", got, err)
		}
		_, _ = io.WriteString(feed, "next\n")
	}
	_ = feed.Close()
	if _, err := io.Copy(io.Discard, echoed); err != nil {
		t.Error(err)
	}

	conn, _, err := websocket.Dial(t.Context(), s.url+"/socket", &websocket.DialOptions{HTTPClient: s.browser}) //nolint:bodyclose // The library does.
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.Write(t.Context(), websocket.MessageText, []byte("hello"))
	if _, got, err := conn.Read(t.Context()); string(got) != "hello" {
		t.Errorf("got %q, %v", got, err)
	}
	servertest.Shared(t).SetQuotas(t, s.Client, api.Quotas{Requests: 1})
	testkit.Eventually(t, "the socket takes the quota", func() bool { status, _, _ := s.get(s.url); return status == 429 })
	_ = conn.CloseNow()
	testkit.Eventually(t, "the quota is free again", func() bool { status, _, _ := s.get(s.url); return status == 200 })
}

func TestADomainLeadsToEveryPort(t *testing.T) {
	c := servertest.Shared(t).Tenant(t)
	s := site{Client: c, t: t, browser: browserOf(c)}
	made := servertest.Call[struct{ SandboxID, Domain string }](t, c, "POST /sandboxes", `{"templateID": "base", "allow_internet_access": false}`, "X-API-Key", c.Key)
	for _, port := range []string{"81", "65535"} {
		s.want("http://"+port+"-"+made.SandboxID+"."+made.Domain, 422, "nothing listens on port "+port)
	}
	s.want("http://65536-"+made.SandboxID+"."+made.Domain, 404, "leads to no sandbox's port")
	s.want("http://81-"+made.SandboxID+"-"+made.Domain, 404, "leads to no sandbox's port")
}

func TestTheBaseMustBeADomain(t *testing.T) {
	for base, valid := range map[string]bool{
		"https://Ports.example.com/": true, "http://localhost:8930": true, "http://127.0.0.1:8930": false, "http://[::1]": false, "ports.example.com": false,
		"https://example.com/ports": false, "https://a@example.com": false, "https://*.example.com": false, "https://" + strings.Repeat("a.", 100) + "com": false,
	} {
		if _, err := ports.New(nil, nil, base); (err == nil) != valid {
			t.Errorf("%s: %v", base, err)
		}
	}
}
