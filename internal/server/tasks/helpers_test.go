package tasks_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type object = map[string]any

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(v any) string {
	if s, ok := v.(string); ok {
		return s
	}
	data, _ := json.Marshal(v)
	return string(data)
}

// want compares text, or the JSON of anything else.
func want(t *testing.T, what string, got, expected any) {
	t.Helper()
	if text(got) != text(expected) {
		t.Errorf("%s: got %.2000s, want %s", what, text(got), text(expected))
	}
}

func contains(t *testing.T, got any, part string) {
	t.Helper()
	if !strings.Contains(text(got), part) {
		t.Errorf("%s is missing from %.2000s", part, text(got))
	}
}

func sh(script string) modeltest.Reply {
	return modeltest.Use("exec_command", object{"cmd": script, "yield_time_ms": 30000})
}

func fileOf(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

// rig is a server whose first tenant has the key of a model at https://model.example.
type rig struct {
	*servertest.Server
	t               *testing.T
	options         servertest.Options
	model           *modeltest.Server
	agent, approver servertest.Client
}

var scripted = api.Model{Provider: modeltest.Anthropic, Name: "scripted", BaseURL: "https://model.example", Secret: "MODEL_KEY"}

func newRig(t *testing.T, o servertest.Options, script func(modeltest.Request) modeltest.Reply) *rig {
	r := &rig{t: t, model: modeltest.New(t, script)}
	plain, _ := url.Parse(r.model.BaseURL(modeltest.Anthropic))
	proxy := httputil.NewSingleHostReverseProxy(plain)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	o.Args = append(o.Args, "--log-level", "debug",
		"--resolve", "model.example="+testserver.HTTPS(t, proxy.ServeHTTP).String(), "--upstream-ca", fileOf(t, testserver.Authority().PEM()))
	r.Server, r.options = servertest.Start(t, o), o
	r.agent, r.approver = r.As(t, api.Agent), r.As(t, api.Approver)
	r.setKey(api.NewSecret{Value: modeltest.Key, Domains: []string{"model.example"}})
	return r
}

func turns(t *testing.T, replies ...modeltest.Reply) *rig {
	return newRig(t, servertest.Options{}, modeltest.Turns(replies...))
}

func (r *rig) setKey(s api.NewSecret) {
	servertest.Call[any](r.t, r.Client, "PUT /v1/secrets/MODEL_KEY", s)
}

// task is named job.
func task(ask ...string) api.NewTask {
	return api.NewTask{Name: "job", Prompt: "Do it.", Model: scripted, Ask: ask}
}

const (
	create = "POST /v1/tasks"
	resume = "POST /v1/tasks/job/resume"
	show   = "GET /v1/tasks/job"
)

// call makes an agent's request, whose task must then have a status.
func (r *rig) call(status, route string, body any, headers ...string) api.Task {
	r.t.Helper()
	got := servertest.Call[api.Task](r.t, r.agent, route, body, headers...)
	if got.Status != status {
		r.t.Fatalf("%s: want a task that is %s, got %.2000s", route, status, text(got))
	}
	return got
}

func (r *rig) file(of api.Task, path string) string {
	return string(r.agent.Do(r.t, "GET /v1/sandboxes/"+of.Sandbox+"/files?path="+path, nil).Body)
}

func (r *rig) sandbox(of api.Task) api.Sandbox {
	return servertest.Call[api.Sandbox](r.t, r.agent, "GET /v1/sandboxes/"+of.Sandbox, nil)
}

func items[T any](r *rig, path string) []T {
	r.t.Helper()
	return servertest.Call[api.List[T]](r.t, r.Client, "GET "+path, nil).Items
}

func (r *rig) answer(of api.Task, i int, v api.Verdict) {
	r.t.Helper()
	servertest.Call[any](r.t, r.approver, "POST /v1/approvals/"+of.Interruptions[i].Approval, v)
}

// asked lists the turn of each request that the model has had.
func (r *rig) asked() (all []int) {
	for _, req := range r.model.Requests() {
		all = append(all, req.Turn())
	}
	return all
}

func (r *rig) awaitRequests(n int) {
	r.t.Helper()
	testkit.Eventually(r.t, "the model is asked", func() bool { return len(r.model.Requests()) >= n })
}

type stream struct {
	io.Closer
	t     *testing.T
	lines *json.Decoder
	seen  []api.TaskEvent
}

func open(t *testing.T, c servertest.Client, route string, body any) *stream {
	t.Helper()
	res := c.Open(t, route+"?stream=true", body) //nolint:bodyclose // The end of the test closes it.
	if res.StatusCode != http.StatusOK {
		refusal, _ := io.ReadAll(res.Body)
		t.Fatalf("%s: %d %s", route, res.StatusCode, refusal)
	}
	return &stream{Closer: res.Body, t: t, lines: json.NewDecoder(res.Body)}
}

// until returns the next event of a type.
func (s *stream) until(kind string) api.TaskEvent {
	s.t.Helper()
	for {
		var e api.TaskEvent
		if err := s.lines.Decode(&e); err != nil {
			s.t.Fatalf("no %s came: %v, after %.3000s", kind, err, text(s.seen))
		} else if s.seen = append(s.seen, e); e.Type == kind {
			return e
		}
	}
}

// kinds leaves out what may come any number of times.
func (s *stream) kinds() string {
	var all []string
	for _, e := range s.seen {
		all = append(all, e.Type)
	}
	return strings.Join(slices.DeleteFunc(all, func(kind string) bool { return kind == "text" || kind == "ping" }), " ")
}

// stalling is a script whose first request at one turn is never answered.
func stalling(turn int, replies ...modeltest.Reply) func(modeltest.Request) modeltest.Reply {
	first := make(chan struct{}, 1)
	first <- struct{}{}
	return func(req modeltest.Request) modeltest.Reply {
		if req.Turn() == turn {
			select {
			case <-first:
				return modeltest.Reply{Hang: make(chan struct{})}
			default:
			}
		}
		return modeltest.Turns(replies...)(req)
	}
}
