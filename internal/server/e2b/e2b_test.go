package e2b_test

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/server/e2b"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/envd"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// box calls one sandbox, with its token and no key.
type box struct {
	e2bwire.Sandbox
	keyless servertest.Client
}

func create(t *testing.T, c servertest.Client, body any) box {
	t.Helper()
	return box{servertest.Call[e2bwire.Sandbox](t, c, "POST /v2/sandboxes", body), servertest.Client{URL: c.URL}}
}

func (b box) headers(more ...string) []string {
	return append([]string{e2bwire.HeaderSandbox, b.SandboxID, e2bwire.HeaderAccessToken, b.AccessToken}, more...)
}

func (b box) do(t *testing.T, route string, body any, headers ...string) servertest.Answer {
	t.Helper()
	return b.keyless.Do(t, route, body, b.headers(headers...)...)
}

func (b box) start(t *testing.T, script string) io.ReadCloser {
	t.Helper()
	frame, _ := e2bwire.Frame(e2bwire.Start{Process: e2bwire.ProcessConfig{Cmd: "/bin/sh", Args: []string{"-c", script}}})
	return b.keyless.Open(t, "POST "+e2bwire.ProcessService+"Start", frame, b.headers("Content-Type", e2bwire.StreamType)...).Body
}

// sh returns all that a script writes.
func (b box) sh(t *testing.T, script string) (output string) {
	t.Helper()
	for stream := b.start(t, script); ; {
		var m e2bwire.ProcessMessage
		if last, err := e2bwire.ReadFrame(stream, 1<<20, &m); err != nil {
			t.Fatalf("%s: %v", script, err)
		} else if last {
			return output
		} else if data := m.Event.Data; data != nil {
			output += string(data.Stdout) + string(data.Stderr)
		}
	}
}

func want(t *testing.T, what string, a servertest.Answer, status int, text string) {
	t.Helper()
	if a.Status != status || !bytes.Contains(a.Body, []byte(text)) {
		t.Errorf("%s: %d %.300q\nwant %d, with %q", what, a.Status, a.Body, status, text)
	}
}

func TestControlCallsKeepTenantsApart(t *testing.T) {
	t.Parallel()
	s := servertest.Shared(t)
	owner, other := s.Tenant(t), s.Tenant(t)
	b, approver := create(t, owner, nil), owner.As(t, api.Approver)
	snapshot := servertest.Call[e2bwire.Snapshot](t, owner, "POST /sandboxes/"+b.SandboxID+"/snapshots", nil).SnapshotID
	before := owner.Do(t, "GET /sandboxes/"+b.SandboxID, nil).Body
	ids := regexp.MustCompile(`[0-9a-f]{20,}`)
	for _, pattern := range e2b.ControlPatterns() {
		route := strings.NewReplacer("{sandbox}", b.SandboxID, "{snapshot}", snapshot).Replace(pattern)
		var body any
		if strings.HasSuffix(route, "/timeout") {
			body = `{"timeout": 1}`
		} else if strings.HasPrefix(route, "POST ") && route == pattern {
			body = e2bwire.NewSandbox{TemplateID: snapshot}
		}
		want(t, route+" with a token", b.do(t, route, body, e2bwire.HeaderKey, b.AccessToken), 401, `"code":401`)
		want(t, route+" as an approver", approver.Do(t, route, body), 403, `"code":403`)
		a := other.Do(t, route, body)
		if strings.HasPrefix(route, "GET ") && route == pattern {
			want(t, route, a, 200, "[]")
			continue
		}
		want(t, route+" as another tenant", a, 404, `"code":404`)
		if route != pattern {
			absent := other.Do(t, ids.ReplaceAllStringFunc(route, func(id string) string { return strings.Repeat("0", len(id)) }), body)
			want(t, route+" for one that does not exist", servertest.Answer{Status: absent.Status, Body: ids.ReplaceAll(absent.Body, nil)}, 404, string(ids.ReplaceAll(a.Body, nil)))
		}
	}
	want(t, "another's snapshots", other.Do(t, "GET /snapshots?sandboxID="+b.SandboxID, nil), 200, "[]")
	want(t, "the sandbox afterwards", owner.Do(t, "GET /sandboxes/"+b.SandboxID, nil), 200, string(before))
	want(t, "the snapshot afterwards", owner.Do(t, "GET /snapshots", nil), 200, snapshot)
}

func TestSandboxCallsNeedTheirOwnToken(t *testing.T) {
	t.Parallel()
	owner := servertest.Shared(t).Tenant(t)
	b, other := create(t, owner, nil), create(t, owner, nil)
	want(t, "pause", owner.Do(t, "POST /sandboxes/"+b.SandboxID+"/pause", nil), 204, "")
	forge := func(token string) string { return strings.Replace(token, other.SandboxID, b.SandboxID, 1) }
	for _, r := range append(envd.Routes(), envd.Route{Pattern: "GET /health"}) {
		route := strings.Replace(r.Pattern, "{context}", "python", 1)
		gone := http.StatusBadGateway // as for a sandbox that has ended
		if strings.Contains(route, ".") {
			gone = http.StatusGone
		}
		try := func(what string, status int, headers ...string) {
			t.Helper()
			want(t, route+" with "+what, b.keyless.Do(t, route, nil, append(headers, e2bwire.HeaderSandbox, b.SandboxID)...), status, "")
		}
		try("nothing", 401)
		try("the key", 401, e2bwire.HeaderKey, owner.Key, "Authorization", "Bearer "+owner.Key)
		try("another's tokens", 401, e2bwire.HeaderAccessToken, other.AccessToken, e2bwire.HeaderTrafficToken, other.TrafficToken)
		try("another's traffic token", 401, e2bwire.HeaderTrafficToken, other.TrafficToken)
		try("a forged token", gone, e2bwire.HeaderAccessToken, forge(other.AccessToken))
		try("the traffic token as the other", gone, e2bwire.HeaderAccessToken, b.TrafficToken)
		if r.Traffic {
			try("a forged traffic token", gone, e2bwire.HeaderTrafficToken, forge(other.TrafficToken))
		} else {
			try("the traffic token", 401, e2bwire.HeaderTrafficToken, b.TrafficToken)
		}
		if r.Signed == "" {
			route += "?signature=" + url.QueryEscape(e2bwire.Signature("", "", "", b.AccessToken, ""))
			try("a signature", 401)
		}
	}
	want(t, "the sandbox, which none of that may wake", owner.Do(t, "GET /sandboxes/"+b.SandboxID, nil), 200, `"state":"paused"`)

	want(t, "a write", b.do(t, "POST /files?path=a", "mine"), 200, "")
	signed := func(by box) servertest.Answer {
		signature := url.QueryEscape(e2bwire.Signature("a", "read", "", by.AccessToken, ""))
		return b.keyless.Do(t, "GET /files?path=a&signature="+signature, nil, e2bwire.HeaderSandbox, b.SandboxID)
	}
	want(t, "its own signature", signed(b), 200, "mine")
	want(t, "another's signature", signed(other), 404, "")
}

// Python's synchronous client watches in this way.
func TestPolledWatch(t *testing.T) {
	t.Parallel()
	b := create(t, servertest.Shared(t).Tenant(t), nil)
	const files = "POST " + e2bwire.FileService
	w := servertest.Call[e2bwire.Watcher](t, b.keyless, files+"CreateWatcher", `{"path": "/home/user", "recursive": true}`, b.headers()...)
	b.sh(t, "mkdir d; touch d/a")
	seen := ""
	testkit.Eventually(t, "the file is seen", func() bool {
		seen += string(b.do(t, files+"GetWatcherEvents", w).Body)
		return strings.Contains(seen, `{"name":"d/a","type":"EVENT_TYPE_CREATE"}`)
	})
	if a := b.do(t, files+"GetWatcherEvents", w); a.Status != 200 || bytes.Contains(a.Body, []byte(`"d"`)) {
		t.Errorf("a later poll: %d %s", a.Status, a.Body)
	}
	want(t, "remove", b.do(t, files+"RemoveWatcher", w), 200, "{}")
	want(t, "a poll afterwards", b.do(t, files+"GetWatcherEvents", w), 404, `"code":"not_found"`)
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	b := create(t, c, nil)
	for body, text := range map[string]string{
		`{"timeout": 1e99}`: `\"timeout\" is out of range`, `{"timeout": 0}`: "from 1 to", `{`: "not JSON",
		`{"network": {"denyIn": []}}`: "denyIn", `{"secure": false}`: "secure",
	} {
		want(t, body, c.Do(t, "POST /sandboxes", body), 400, text)
	}
	want(t, "a variable", c.Do(t, "POST /sandboxes", `{"envVars": {"a=b": ""}}`), 422, "a=b")
	want(t, "a large body", c.Do(t, "POST /sandboxes", strings.Repeat(" ", 1<<20+1)), 413, "larger")
	for _, query := range []string{"limit=0", "state=x", "order=x", "nextToken=x", "startedAfter=x", "metadata=%25"} {
		want(t, query, c.Do(t, "GET /v2/sandboxes?"+query, nil), 400, "")
	}
	want(t, "logs", c.Do(t, "GET /v2/sandboxes/"+b.SandboxID+"/logs", nil), 400, "does not serve")
	want(t, "an RPC", b.do(t, "POST "+e2bwire.FileService+"Copy", nil), 400, "does not serve")
	want(t, "a NUL", b.do(t, "GET /files?path=%00", nil), 422, "NUL")
	want(t, "a device", b.do(t, "GET /files?path=/dev/zero", nil), 422, "regular")
	for _, frame := range []string{"", "\x00\xff\xff\xff\xff", "\x00\x00\x00\x00\x02{}"} {
		want(t, "a frame", b.do(t, "POST "+e2bwire.ProcessService+"Start", frame, "Content-Type", e2bwire.StreamType), 200, "invalid_argument")
	}

	want(t, "a write", b.do(t, "POST /files?path=a", "old"), 200, "")
	want(t, "gzip that is cut short", b.do(t, "POST /files?path=a", "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x01\x09\x00\xf6\xffnew", "Content-Encoding", "gzip"), 422, "")
	form := "--b\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\nnew"
	want(t, "a form that is cut short", b.do(t, "POST /files", form, "Content-Type", "multipart/form-data; boundary=b"), 422, "")
	want(t, "the file afterwards", b.do(t, "GET /files?path=a", nil), 200, "old")
}

func TestStreamsCountAgainstTheTenant(t *testing.T) {
	t.Parallel()
	s := servertest.Shared(t)
	c := s.Tenant(t)
	b := create(t, c, nil)
	s.SetQuotas(t, c, api.Quotas{Requests: 1})
	var stream io.ReadCloser
	testkit.Eventually(t, "a command starts", func() bool {
		stream = b.start(t, "sleep 600")
		_, err := e2bwire.ReadFrame(stream, 1<<20, new(e2bwire.ProcessMessage))
		return err == nil
	})
	want(t, "a second request", b.do(t, "GET /files?path=/etc/passwd", nil), 429, "")
	_ = stream.Close()
	testkit.Eventually(t, "there is room again, and the command runs on", func() bool {
		return bytes.Contains(b.do(t, "POST "+e2bwire.ProcessService+"List", nil).Body, []byte("sleep 600"))
	})
}

// The image has no such user, and another with the usual id.
func TestAnImageAndARestart(t *testing.T) {
	t.Parallel()
	image := imagetest.Busybox(t, imagetest.File{Name: "etc/passwd", Content: "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/:/bin/sh"})
	s := servertest.Start(t, servertest.Options{Args: []string{"--image", "small=" + image}})
	b := create(t, s.Client, `{"templateID": "small"}`)
	want(t, "a write", b.do(t, "POST /files?path=d/a", "kept "), 200, "/home/user/d/a")
	b.sh(t, "sync")
	s.Kill()
	s.Restart(t)
	want(t, "health", b.do(t, "GET /health", nil), 204, "")
	if got := b.sh(t, "echo too >>d/a; cat ~/d/a; id -un; id -u; stat -c %U d"); got != "kept too\nuser\n1001\nuser\n" {
		t.Errorf("got %q", got)
	}
	want(t, "Paddock's own API", s.Do(t, "GET /v1/sandboxes/"+b.SandboxID+"/files?path=d/a", nil), 200, "kept too")
}
