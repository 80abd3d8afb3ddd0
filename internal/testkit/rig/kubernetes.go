package rig

import (
	_ "embed"
	"os"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

//go:embed kubernetes.sh
var kubernetesScript string

// A Cluster is a running Kubernetes cluster of one node, named "rig". Pods reach
// each other, [NodeIP] and the API's service. It has no DNS, no other services
// and no persistent volumes, and it ignores NetworkPolicy.
type Cluster struct {
	Kubeconfig string // the path of an administrator's file
	Store
}

// Kubernetes returns the cluster that KUBECONFIG names, which the first call starts.
// Its node has the images [Busybox], [Tools] and [Guest].
func Kubernetes(t testing.TB) *Cluster {
	t.Helper()
	need(t)
	needTools(t)
	cluster, err := StartKubernetes()
	must(t, err)
	return cluster
}

// NeedGVisor is for a test of the node's runtime handlers runsc, which is set up as the
// manual says, and runsc-default, which has no options.
func NeedGVisor(t testing.TB) {
	t.Helper()
	testkit.Slow(t)
	testkit.Need(t, exists(cache("gvisor/containerd-shim-runsc-v1")), "gVisor's shim (internal/testkit/rig/install-gvisor)")
}

// StartKubernetes is [Kubernetes] for a program that has called [Enter].
func StartKubernetes() (*Cluster, error) { return cluster() }

var cluster = sync.OnceValues(func() (*Cluster, error) {
	c := &Cluster{Kubeconfig: os.Getenv("KUBECONFIG"), Store: Store{
		load:   []string{"ctr", "--namespace", "k8s.io", "images", "import", "-"},
		layers: []string{dir() + "/kubernetes/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs"},
	}}
	return c, c.start(script(daemonsScript+kubernetesScript, cache("deb/usr/lib/cni"), Busybox))
})
