//go:build linux

package deploy_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
)

const (
	serverImage = "localhost/paddock:1"
	account     = "--as=system:serviceaccount:servers:paddock"
)

func kubectl(t *testing.T, line string, more ...string) string {
	t.Helper()
	return rig.Run(t, "kubectl", append(strings.Fields(line), more...)...)
}

// refusal returns what a command says as it fails, or "" if it succeeds.
func refusal(program string, args ...string) string {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Sprint(string(out), err)
	}
	return ""
}

// onNode makes a server of the test's available to pods, and returns its address there.
func onNode(t *testing.T, network, address string) string {
	listener, err := net.Listen("tcp", rig.NodeIP+":0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial(network, address)
			if err != nil {
				_ = client.Close()
				continue
			}
			for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
				go func() {
					_, _ = io.Copy(ends[0], ends[1]) // either side sees a failure as the end
					_ = ends[0].Close()
				}()
			}
		}
	}()
	return listener.Addr().String()
}

// install returns the first API key.
func install(t *testing.T) string {
	cluster := rig.Kubernetes(t)
	cluster.Load(t, serverImage, rig.ServerImage(t))
	postgres, err := url.Parse(storetest.StartPostgres(t))
	must(t, err)
	bucket := blobtest.S3(t)
	bucket.Source.Endpoint = "http://" + onNode(t, "tcp", strings.TrimPrefix(bucket.Source.Endpoint, "http://"))
	apiKey := rand.Text()

	kubectl(t, "create namespace servers")
	kubectl(t, "label namespace servers pod-security.kubernetes.io/enforce=restricted")
	kubectl(t, "-n servers create secret generic paddock --from-literal=api-key="+apiKey,
		"--from-literal=keys=paddock-key-1:"+base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32]),
		"--from-literal=database=postgres://postgres@"+onNode(t, "unix", postgres.Query().Get("host")+"/.s.PGSQL.5432")+"/postgres?sslmode=disable")
	kubectl(t, "-n servers create secret generic store --from-literal="+strings.Join(bucket.Env, " --from-literal="))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(kubectl(t, "get pods -A"), "\n", kubectl(t, "get events -A --field-selector=type=Warning,reason!=MissingClusterDNS"), "\n", refusal("sh", "-c", "kubectl -n servers logs --prefix --tail=30 -l app.kubernetes.io/name=paddock; false"))
		}
	})
	rig.Run(t, "helm", "install", "paddock", "helm/paddock", "--namespace=servers", "--wait", "--timeout=3m",
		"--set=image="+serverImage+",database.secret=paddock,keys.secret=paddock,apiKey.secret=paddock,store.secret=store",
		"--set=sandboxes.guestImage="+rig.Guest+",sandboxes.image="+rig.Busybox+",sandboxes.warm=1",
		`--set=sandboxes.nodeSelector.kubernetes\.io/hostname=rig,sandboxes.tolerations={a=b:NoSchedule},sandboxes.pullSecrets={registry},sandboxes.scheduleTimeout=1m`,
		"--set-literal=store.url="+bucket.URL("snapshots"))
	return apiKey
}

type replica struct {
	servertest.Client
	pod, container string
}

// replicas waits until two are ready.
func replicas(t *testing.T, key string) (found []replica) {
	kubectl(t, "-n servers rollout status deployment/paddock --timeout=3m")
	for line := range strings.Lines(kubectl(t, "-n servers get pods -o", `go-template={{range .items}}{{if not .metadata.deletionTimestamp}}`+
		`{{.metadata.name}} {{.status.podIP}} {{(index .status.containerStatuses 0).containerID}}{{"\n"}}{{end}}{{end}}`)) {
		f := strings.Fields(line)
		found = append(found, replica{servertest.Client{URL: "http://" + f[1] + ":8930", Key: key}, f[0], strings.TrimPrefix(f[2], "containerd://")})
	}
	if len(found) != 2 {
		t.Fatalf("the replicas are %v", found)
	}
	return found
}

func TestChart(t *testing.T) {
	t.Parallel()
	key := install(t)
	both := replicas(t, key)
	a, b := both[0], both[1]
	box := a.Sandbox(t, api.NewSandbox{})

	t.Run("any replica serves any request", func(t *testing.T) {
		a.Sh(t, box, "echo through a >f; echo live >/tmp/state")
		equal(t, "the same pod, through the other", b.Sh(t, box, "cat f /tmp/state; id -u"), "through a\nlive\n1000\n")
		servertest.Call[any](t, b.Client, "PUT "+box+"/files?path=g", "through b\n")
		equal(t, "a file", string(a.Do(t, "GET "+box+"/files?path=g", nil).Body), "through b\n")
		testkit.Eventually(t, "there are its pod and a warm one", func() bool {
			return len(strings.Fields(kubectl(t, "-n paddock-sandboxes get pods -o name"))) == 2
		})
	})

	t.Run("pods are placed as the values say", func(t *testing.T) {
		equal(t, "a pod", kubectl(t, "-n paddock-sandboxes get pods -o", `go-template={{with index .items 0}}{{.spec.nodeSelector}} `+
			`{{index .spec.tolerations 0}} {{.spec.imagePullSecrets}} {{index .metadata.annotations "paddock-sandbox.github.io/start-seconds"}}{{end}}`),
			"map[kubernetes.io/hostname:rig kubernetes.io/os:linux] map[effect:NoSchedule key:a operator:Equal value:b] [map[name:registry]] 360")
	})

	t.Run("the service account has only its role", func(t *testing.T) {
		gained := func(namespace string) (rules []string) {
			list := func(who string) []string {
				return strings.Split(kubectl(t, "auth can-i --list --no-headers -n "+namespace, who), "\n")
			}
			var anyone []string
			for _, rule := range list("--as=system:serviceaccount:servers:default") {
				anyone = append(anyone, strings.Join(strings.Fields(rule), " "))
			}
			for _, rule := range list(account) {
				if rule = strings.Join(strings.Fields(rule), " "); !slices.Contains(anyone, rule) {
					rules = append(rules, rule)
				}
			}
			return slices.Sorted(slices.Values(rules))
		}
		equal(t, "among the sandboxes", strings.Join(gained("paddock-sandboxes"), "; "),
			"events [] [] [watch]; pods [] [] [create get list watch delete]; pods/portforward [] [] [get create]")
		for _, namespace := range []string{"servers", "kube-system"} {
			equal(t, "in "+namespace, strings.Join(gained(namespace), "; "), "")
		}
		if said := refusal("kubectl", account, "-n", "servers", "get", "secret", "paddock"); !strings.Contains(said, "Forbidden") {
			t.Errorf("reading the Secret: %q", said)
		}
	})

	t.Run("its pods cannot be more than a sandbox", func(t *testing.T) {
		try := func(pod, container string) string {
			return refusal("kubectl", account, "-n", "paddock-sandboxes", "run", "p", "--image", rig.Busybox, "--dry-run=server", "--override-type=strategic",
				`--overrides={"spec": {"automountServiceAccountToken": false, "containers": [{"name": "p"`+container+`}]`+pod+`}}`)
		}
		equal(t, "a plain pod", try("", ""), "")
		for _, c := range []struct{ pod, container, want string }{
			{pod: `, "hostPID": true`, want: "shares no namespace"},
			{pod: `, "hostNetwork": true`, want: "shares no namespace"},
			{container: `, "ports": [{"containerPort": 80, "hostPort": 80}]`, want: "or port"},
			{pod: `, "volumes": [{"name": "v", "hostPath": {"path": "/absent"}}]`, want: "only empty volumes"},
			{pod: `, "automountServiceAccountToken": true`, want: "no service account's token"},
			{container: `, "envFrom": [{"secretRef": {"name": "s"}}]`, want: "reads no Secret"},
			{container: `, "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]`, want: "reads no Secret"},
			{container: `, "securityContext": {"privileged": true}`, want: "confinement"},
			{pod: `, "securityContext": {"seccompProfile": {"type": "Unconfined"}}`, want: "confinement"},
			{container: `, "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}`, want: "capabilities"},
			{pod: `, "initContainers": [{"name": "i", "image": "i", "securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}]`, want: "capabilities"},
			{container: `, "livenessProbe": {"tcpSocket": {"host": "localhost", "port": 1}}`, want: "another host"},
		} {
			if said := try(c.pod, c.container); !strings.Contains(said, c.want) {
				t.Errorf("%s%s: got %q, want %q", c.pod, c.container, said, c.want)
			}
		}
	})

	t.Run("a killed replica's work carries on", func(t *testing.T) {
		run := servertest.Call[api.Run](t, a.Client, "POST /v1/runs",
			api.NewRun{Tools: "demo", Source: `await shop.sendEmail({to: 'a@example.com', subject: 's', body: 'b'}); return 'sent'`})
		rig.Run(t, "ctr", "--namespace=k8s.io", "task", "kill", "--signal=KILL", a.container) // deleting alone would let it save
		kubectl(t, "-n servers delete pod --wait=false "+a.pod)
		equal(t, "the files, in a new pod", b.Sh(t, box, "cat f g; ls /tmp"), "through a\nthrough b\n")
		if notices := fmt.Sprint(servertest.Call[api.Sandbox](t, b.Client, "GET "+box, nil).Notices); !strings.Contains(notices, "rebuilt from snapshot") {
			t.Errorf("the notices are %s", notices)
		}
		answered := servertest.Call[api.Answered](t, b.Client, "POST /v1/approvals/"+run.Interruptions[0].Approval, api.Verdict{Approved: true})
		equal(t, "the run's value", string(answered.Run.Value), `"sent"`)
	})

	t.Run("a replica that is stopped saves its sandboxes", func(t *testing.T) {
		both := replicas(t, key)
		next := both[slices.IndexFunc(both, func(r replica) bool { return r.pod != b.pod })]
		// No step ends after this file is made, so only the snapshot at the end can have it.
		servertest.Call[any](t, b.Client, "POST "+box+"/processes", api.Command{Shell: "sleep 1; echo late >h; sleep 600"})
		testkit.Eventually(t, "the file is there", func() bool { return string(b.Do(t, "GET "+box+"/files?path=h", nil).Body) == "late\n" })
		kubectl(t, "-n servers delete pod "+b.pod)
		equal(t, "the file", next.Sh(t, box, "cat h"), "late\n")
	})
}

const whole = "--set=replicas=0,image=i,database.secret=s,keys.secret=s,apiKey.secret=s,store.url=s3://b,sandboxes.guestImage=g"

func TestChartHoldsSandboxesToTheirRuntimeClass(t *testing.T) {
	t.Parallel()
	all := places(t)
	cluster := all[2]
	rig.Run(t, "sh", "-c", `echo '{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "other"}, "handler": "runc"}' | kubectl create -f -`)
	rig.Run(t, "helm", "install", "whole", "helm/paddock", whole,
		"--set=sandboxes.runtimeClass=other,sandboxes.root=true,sandboxes.images.node=n,args={--cpus=1},env[0].name=A,env[0].value=b")
	args := kubectl(t, "get deployment whole -o jsonpath={.spec.template.spec.containers[0].args[*]}")
	if want := "--root=true --runtime-class=other --image=node=n --cpus=1"; !strings.HasSuffix(args, want) {
		t.Errorf("the arguments are %s", args)
	}
	testkit.Eventually(t, "a pod of the default class is refused", func() bool {
		return strings.Contains(refusal("kubectl", "-n", "whole-sandboxes", "run", "p", "--image", rig.Busybox, "--dry-run=server",
			`--overrides={"spec": {"automountServiceAccountToken": false}}`), "has the runtime class other")
	})
	const server = "system:serviceaccount:default:whole"
	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	must(t, err)
	config.AuthInfos["admin"].Impersonate = server
	asServer := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, asServer))
	cluster.env = append(cluster.env, "KUBECONFIG="+asServer)
	kubectl(t, "-n whole-sandboxes run other --image "+rig.Busybox, `--overrides={"spec": {"automountServiceAccountToken": false, "runtimeClassName": "other"}}`)
	testkit.Eventually(t, "the server can exec nothing but the relay", func() bool {
		return strings.Contains(refusal("kubectl", "--as="+server, "-n", "whole-sandboxes", "exec", "other", "--", "true"), "runs only the relay")
	})
	equal(t, "the user", cluster.sh(t, "id -u", "--namespace=whole-sandboxes", "--runtime-class=other", "--root", "--name=classed"), "0")
	// The namespace takes no pod of another class. Root is a right, and is never remembered.
	equal(t, "the user of the next call", cluster.sh(t, "id -u", "--namespace=whole-sandboxes", "--name=classed"), "1000")
	if said, err := all[1].command(t, "exec", "--name=classed", "true").CombinedOutput(); err == nil || !strings.Contains(string(said), `the runtime "other"`) {
		t.Errorf("on Docker: %v: %s", err, said)
	}
}

func TestChartNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	rig.Kubernetes(t)
	for change, want := range map[string]string{
		"image=": "image is required", "sandboxes.guestImage=": "sandboxes.guestImage is required",
		"database.secret=": "database.secret is required", "store.url=": "store.url is required",
		"keys.secret=": "keys.secret is required", "apiKey.secret=": "apiKey.secret is required",
		"sandboxes.namespace=default": "must not be the release's", "sandboxes.runtimeclass=gvisor": "runtimeclass",
	} {
		if said := refusal("helm", "template", "helm/paddock", whole, "--set="+change); !strings.Contains(said, want) {
			t.Errorf("%s: got %q, want %q", change, said, want)
		}
	}
}
