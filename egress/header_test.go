package egress

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

// rawGet sends HTTP/2 fields as they are, and returns the start of the reply's body.
func (r *rig) rawGet(name string, fields ...string) string {
	config := r.trust(name)
	config.NextProtos = []string{"h2"}
	conn := tls.Client(r.open(name+":443"), config)
	must(io.WriteString(conn, http2.ClientPreface))
	var block bytes.Buffer
	framer, encoder := http2.NewFramer(conn, conn), hpack.NewEncoder(&block)
	for pair := range slices.Chunk(append([]string{":method", "GET", ":scheme", "https", ":path", "/"}, fields...), 2) {
		_ = encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	_ = framer.WriteSettings() // a failure shows in the reading
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
	for {
		switch frame := must(framer.ReadFrame()).(type) {
		case *http2.DataFrame:
			return string(frame.Data())
		case *http2.RSTStreamFrame:
			return "reset"
		}
	}
}

func TestTheHostThatIsSentIsTheOneThatWasChecked(t *testing.T) {
	r := newRig(t, injecting, Config{Resolve: hosts{"*": testserver.HTTPS(t, report)}})
	for authority, want := range map[string]string{
		"api.t\uff45st": "api.test", "[api.test]": "api.test", "API.test.": "api.test", "api.test:": "api.test", "[api.t\uff45st]:443": "api.test:443",
	} {
		if got := r.rawGet("api.test", ":authority", authority); got != "GET "+want+"/ with key " {
			t.Errorf("%q: %s", authority, got)
		}
	}
	c := &http.Client{Transport: r.Gateway}
	get(c, "https://api.t\uff45st/").want(t, 200, "GET api.test/ with key")
	r.setPolicy("allow: {api.test: [{forwardURL: 'https://fwd.t\uff45st'}]}")
	get(c, "https://api.test/").want(t, 200, "GET fwd.test/")
}

func TestRulesMatchOnlyWhatIsSent(t *testing.T) {
	server := testserver.HTTPS(t, report)
	for _, c := range []struct {
		name, value string
		sent        []string
		want        string
	}{
		{"host", "api.test", []string{"host", "api.test"}, "host-mismatch"},
		{"host", "A.test", []string{"host", "A.test"}, "without key"},
		{"host", "a.test", []string{"host", "a.test"}, "with key"},
		{"user-agent", "b", []string{"user-agent", "a", "user-agent", "b"}, "without key"},
		{"user-agent", "a", []string{"user-agent", "a", "user-agent", "b"}, "with key"},
		{"user-agent", "", []string{"user-agent", ""}, "without key"},
		{"content-length", "0", []string{"content-length", "0"}, "without key"},
		{"accept-encoding", "compress", []string{"accept-encoding", "compress"}, "without key"},
		{"sec-websocket-extensions", "x", []string{"sec-websocket-extensions", "x"}, "without key"},
		{"proxy-authorization", "x", []string{"proxy-authorization", "x"}, "without key"},
		{"x-a", "b ", []string{"x-a", "b "}, "without key"},
		{"cookie", "a=1;b=2", []string{"cookie", "a=1;b=2"}, "without key"},
		{"cookie", "a=1; b=2", []string{"cookie", "a=1", "cookie", "b=2"}, "with key"},
	} {
		r := newRig(t, fmt.Sprintf(`allow: {a.test: [{match: {headers: [{key: {exact: %s}, value: {exact: %q}}]},
			transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]}]}`, c.name, c.value), Config{Resolve: hosts{"*": server}})
		if got := r.rawGet("a.test", append([]string{":authority", "a.test"}, c.sent...)...); !strings.Contains(got, c.want) {
			t.Errorf("%q: %s, want %s", c.sent, got, c.want)
		}
	}
}

// tenants tells what an upstream was sent as X-Tenant, and its trailers.
func tenants(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = fmt.Fprint(w, "<", r.Header["X-Tenant"], r.Header["X_tenant"], r.Trailer, ">")
}

func withTrailers(url string, header ...string) *http.Request {
	req := request("POST", url, io.MultiReader(strings.NewReader("data")), header...)
	req.Trailer = http.Header{"X-Tenant": {"theirs"}, "Sum": {"7"}}
	return req
}

func TestTheSandboxCannotSupplyAHeaderThatRulesSet(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		r := newRig(t, `allow: {
			a.test: [{match: {path: {startsWith: /v1/}}, transform: [{headers: {X-A: b}}]}, {transform: [{headers: {X-Tenant: ours}}]}],
			b.test: [{match: {headers: [{key: {exact: X-Tenant}}]}, transform: [{headers: {X-Tenant: ours}}]}, {response: {statusCode: 418}}]}`,
			Config{Resolve: hosts{"*:443": testserver.HTTPS(t, tenants), "*:80": testserver.HTTP(t, nil, tenants)}})
		for url, want := range map[string]string{
			"https://a.test/x": "<[ours] [] map[Sum:[7]]>", "https://a.test/%761/x": "<[] [] map[]>", "http://a.test/x": "<[] [] map[]>",
		} {
			send(r.client(http2), withTrailers(url, "X-Tenant", "theirs", "X_Tenant", "theirs")).want(t, 200, want)
		}
		get(r.client(http2), "http://b.test/", "X-Tenant", "theirs").want(t, 403, "ambiguous-request")
	})
}
