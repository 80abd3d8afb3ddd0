//go:build linux

package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestMain(m *testing.M) {
	if settings := os.Getenv(ownerVariable); settings != "" {
		ownPods(settings)
	}
	// The tests mostly wait for the kubelet. A flag on the command line still wins.
	_ = flag.Set("test.parallel", "8")
	rig.Main(m)
}

// space is a namespace that is set up as the manual says. Every back end of these tests
// runs under a service account that has the manual's Role and no more.
type space struct {
	t    *testing.T
	name string
	// admin is an administrator's view of it.
	admin      *api
	kubeconfig string
}

// newSpace lets change alter the manual's objects before they are made.
func newSpace(t *testing.T, change ...func(namespace, role object)) *space {
	t.Helper()
	cluster := rig.Kubernetes(t)
	s := &space{t: t, name: "test-" + strings.ToLower(rand.Text()[:10]), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	var err error
	s.admin, err = newAPI(Config{Kubeconfig: cluster.Kubeconfig, Namespace: s.name})
	must(t, err)

	manual, err := os.ReadFile("../../docs/kubernetes.md")
	must(t, err)
	_, text, _ := strings.Cut(string(manual), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	objects := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "sandboxes", s.name)))
	var namespace, role object
	must(t, errors.Join(objects.Decode(&namespace), objects.Decode(&role)))
	for _, f := range change {
		f(namespace, role)
	}
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + s.name
	s.post("/api/v1/namespaces", namespace)
	s.post("serviceaccounts", object{"metadata": object{"name": "paddock"}})
	s.post(rbac+"/roles", role)
	s.post(rbac+"/rolebindings", object{
		"metadata": object{"name": "paddock"}, "roleRef": object{"kind": "Role", "name": "paddock"},
		"subjects": []object{{"kind": "ServiceAccount", "name": "paddock", "namespace": s.name}},
	})
	token := s.post("serviceaccounts/paddock/token", object{})["status"].(object)["token"].(string)
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	must(t, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace, config.AuthInfos[current.AuthInfo].Token = s.name, token
	must(t, clientcmd.WriteToFile(*config, s.kubeconfig))

	s.eventually("the namespace is ready", func() bool {
		review := s.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", object{"spec": object{
			"user":               "system:serviceaccount:" + s.name + ":paddock",
			"resourceAttributes": object{"namespace": s.name, "verb": "delete", "resource": "pods"},
		}})
		return review["status"].(object)["allowed"] == true && s.call(http.MethodGet, "serviceaccounts/default", nil, new(object)) == nil
	})
	t.Cleanup(func() { must(t, s.call(http.MethodDelete, "pods", nil, new(object))) })
	return s
}

// call is an administrator's. A path that is not absolute is in the namespace.
func (s *space) call(method, path string, in, out any) error {
	if strings.HasPrefix(path, "/") {
		path = "../../../.." + path
	}
	_, err := s.admin.call(context.Background(), method, path, nil, in, out)
	return err
}

func (s *space) post(path string, in object) (out object) {
	s.t.Helper()
	must(s.t, s.call(http.MethodPost, path, in, &out))
	return out
}

// text returns a resource as the server gives it.
func (s *space) text(path string, query map[string][]string) string {
	s.t.Helper()
	resp, err := s.admin.send(s.t.Context(), http.MethodGet, path, query, nil)
	must(s.t, err)
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	must(s.t, err)
	return string(text)
}

func (s *space) log(pod, container string) string {
	s.t.Helper()
	return s.text("pods/"+pod+"/log", map[string][]string{"container": {container}})
}

func (s *space) pods() map[string]*podState {
	s.t.Helper()
	var list struct{ Items []*podState }
	must(s.t, s.call(http.MethodGet, "pods", nil, &list))
	pods := map[string]*podState{}
	for _, state := range list.Items {
		pods[state.Metadata.Name] = state
	}
	return pods
}

// onlyPod returns the name of the one that is not being deleted.
func (s *space) onlyPod() string {
	s.t.Helper()
	var names []string
	for name, state := range s.pods() {
		if !state.deleted() {
			names = append(names, name)
		}
	}
	if len(names) != 1 {
		s.t.Fatalf("the pods are %q, want one", names)
	}
	return names[0]
}

func (s *space) awaitNoPods() {
	s.t.Helper()
	s.eventually("there is no pod", func() bool { return len(s.pods()) == 0 })
}

// eventually asks seldom enough for the API server.
func (s *space) eventually(what string, holds func() bool) {
	s.t.Helper()
	testkit.Eventually(s.t, what, func() bool { return holds() || !sleep(context.Background(), 200*time.Millisecond) })
}

// config fills in what the rig needs. Small requests let many pods share its node.
func (s *space) config(c Config) Config {
	c.Kubeconfig, c.Dir, c.Image = s.kubeconfig, s.t.TempDir(), cmp.Or(c.Image, rig.Busybox)
	c.Reserve = cmp.Or(c.Reserve, 1.0/128)
	return c
}

func (s *space) backend(c Config) *Backend {
	s.t.Helper()
	b, err := New(s.config(c))
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, b.Close()) })
	return b
}

func open(t *testing.T, b *Backend, c sandbox.Config) *sandbox.Sandbox {
	t.Helper()
	sb, err := sandbox.Open(t.Context(), b, c)
	must(t, err)
	t.Cleanup(func() { must(t, sb.Close()) })
	return sb
}

// sh runs a script that must succeed, and returns its trimmed output.
func sh(t *testing.T, sb *sandbox.Sandbox, script string) string {
	t.Helper()
	res, err := sb.Run(t.Context(), sandbox.Shell(script))
	must(t, err)
	if res.ExitCode != 0 {
		t.Fatalf("%s: status %d\n%s%s", script, res.ExitCode, res.Stdout, res.Stderr)
	}
	return strings.TrimSpace(string(res.Stdout))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func failsSaying(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, want := range words {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

// together runs f n times at once.
func together(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}
