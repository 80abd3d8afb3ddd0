package fetch_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/fetch"
)

func setUp(t *testing.T) (*script.Runner, script.Functions, *atomic.Int32) {
	var requests atomic.Int32
	server := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/json":
			w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
			_, _ = io.WriteString(w, `{"é": [1]}`)
		case "/to":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusTemporaryRedirect)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/bomb":
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			_, _ = z.Write(make([]byte, 2000))
			_ = z.Close()
		case "/hang":
			<-r.Context().Done()
		case "/missing":
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = fmt.Fprint(w, strings.Join(strings.Fields(fmt.Sprintln(r.Method, r.RequestURI, r.Header.Get("Content-Type"), r.Header.Get("Key"), r.Referer(), string(body))), " "))
		}
	})
	config := egresstest.Config(t, `allow: {api.test: [{transform: [{headers: {Key: "${secret:KEY}"}}]}], other.test: []}`, egresstest.Hosts{"*.test": server})
	gateway, err := egress.NewGateway(config)
	if err != nil {
		t.Fatal(err)
	}
	runner, err := script.NewRunner(script.Config{Continuations: script.ContinuationConfig{Keys: [][]byte{make([]byte, 32)}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runner.Close(); _ = gateway.Close() })
	return runner, fetch.Functions(fetch.Config{Transport: gateway, MaxBytes: 1000}), &requests
}

func TestFetch(t *testing.T) {
	runner, functions, _ := setUp(t)
	const text = "const text = async (...args) => (await fetch(...args)).text();\n"
	for source, want := range map[string]string{
		`const r = await fetch('https://api.test/json'); return [r.ok, r.status, r.statusText, await r.clone().json(), r.headers.get('SET-COOKIE'), r.headers.get('x'), r instanceof Response]`: `[true,200,"OK",{"é":[1]},"a=1, b=2",null,true]`,
		`const r = await fetch('https://api.test/missing'); return [r.ok, r.status, await r.text(), (await r.arrayBuffer()).byteLength]`:                                                        `[false,404,"",0]`,
		`return fetch('https://api.test/missing')`:                                                                                                                     "of the kind Response, which cannot leave",
		`return text('https://api.test/', {headers: {key: 'mine'}})`:                                                                                                   `"GET / ` + strings.Repeat("*", len(egresstest.Secret)) + `"`,
		`return text(new URL('https://other.test/a b?q=é#x'))`:                                                                                                         `"GET /a%20b?q=%C3%A9"`,
		`return text('https://other.test', {method: 'post', body: '{}', headers: new Headers([['Content-Type', 'a/b']])})`:                                             `"POST / a/b {}"`,
		`return text('https://other.test', {method: 'PUT', body: new URLSearchParams({a: 'b c'})})`:                                                                    `urlencoded;charset=UTF-8 a=b+c"`,
		`return text('https://other.test', {method: 'PUT', body: new Uint8Array([65, 66, 67]).subarray(1)})`:                                                           `"PUT / BC"`,
		`const r = await fetch('https://api.test/to?https://other.test/x', {method: 'PUT', body: new Uint8Array([65])}); return [r.url, r.redirected, await r.text()]`: `["https://other.test/x",true,"PUT /x A"]`,
		`return (await fetch('https://api.test/to?/x', {redirect: 'manual'})).headers.get('location')`:                                                                 `"/x"`,
		`try { await fetch('https://api.test/hang', {signal: AbortSignal.timeout(20)}) } catch (e) { return e.name }`:                                                  `"TimeoutError"`,
		`try { await fetch('https://evil.test') } catch (e) { return [e instanceof TypeError, e.message] }`:                                                            `[true,"fetch failed: the egress firewall blocked evil.test:443`,
		`await fetch('https://api.test/to?https://evil.test')`:                                                                                                         "blocked evil.test:443",
		`await fetch('https://api.test/to?http://169.254.169.254/')`:                                                                                                   "restricted-address",
		`await fetch('https://api.test/loop')`:                                                                                                                         "more than 20 redirects",
		`await fetch('https://other.test/bomb')`:                                                                                                                       "larger than the limit of 1000 bytes",
		`await fetch('file:///etc/passwd')`:                                                                                                                            "not a whole URL",
		`await fetch('https://api.test', {method: 'POST', body: {}})`:                                                                                                  "use JSON.stringify",
		`await fetch('https://api.test', {headers: {a: 'b\r\nc: d'}})`:                                                                                                 "invalid name or value",
		`fetch('https://api.test/hang'); return 1`:                                                                                                                     "an await is missing",
	} {
		res, err := runner.Run(t.Context(), script.Request{Source: text + source, Functions: functions})
		if got := fmt.Sprint(res.Value, err); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", source, got, want)
		}
	}
	_, err := runner.Run(t.Context(), script.Request{Source: "\nawait fetch('https://evil.test')", Functions: functions})
	if _, ok := errors.AsType[*egress.BlockedError](err); !ok || !strings.Contains(err.Error(), "line 2, column 7") {
		t.Errorf("the host loses the cause or the place: %v", err)
	}
	if res, _ := runner.Run(t.Context(), script.Request{Source: "return typeof fetch"}); res.Value.String() != `"undefined"` {
		t.Errorf("the next run's fetch is %s", res.Value)
	}
}

func TestAReplayRepeatsNoRequest(t *testing.T) {
	runner, functions, requests := setUp(t)
	functions["confirm"] = script.Func(func(ctx context.Context) error {
		if call, _ := script.CallFrom(ctx); len(call.Answers) == 0 {
			return script.Interrupt("go on?")
		}
		return nil
	})
	res, err := runner.Run(t.Context(), script.Request{Functions: functions, Source: `
		const r = await fetch('https://other.test/pay', {method: 'POST'}); await confirm(); return r.text()`})
	if err != nil {
		t.Fatal(err)
	}
	res, err = runner.Resume(t.Context(), script.ResumeRequest{Continuation: res.Continuation, Functions: functions, Answers: map[string]any{res.Interruptions[0].ID: true}})
	if err != nil || res.Value.String() != `"POST /pay"` || requests.Load() != 1 {
		t.Errorf("got %s, %v, after %d requests", res.Value, err, requests.Load())
	}
}
