package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
	"github.com/paddock-sandbox/paddock/sandbox/e2b"
	"github.com/paddock-sandbox/paddock/sandbox/kubernetes"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

const (
	onLocal      = "local"
	onDocker     = "docker"
	onKubernetes = "kubernetes"
	onE2B        = "e2b"
)

var backendNames = []string{onLocal, onDocker, onKubernetes, onE2B}

// onlyFor has the flags that apply to some back ends only.
var onlyFor = map[string][]string{
	"pull": {onLocal}, "gvisor": {onLocal}, "own-copy": {onLocal},
	"guest-image": {onDocker, onKubernetes}, "root": {onDocker, onKubernetes},
	"namespace": {onKubernetes}, "runtime-class": {onKubernetes}, "warm": {onKubernetes},
	"node-selector": {onKubernetes}, "toleration": {onKubernetes}, "pull-secret": {onKubernetes}, "schedule-timeout": {onKubernetes},
	"e2b-accept": {onE2B},
}

// backend is one that has to be closed.
type backend interface {
	sandbox.Backend
	Close() error
}

// backendOptions choose and configure a back end.
type backendOptions struct {
	kind, guestImage string
	cluster          kubernetes.Config
	nodeLabels       []string
	root             bool
	gaps             []string
	// Only some commands have flags for these.
	pull, gvisor bool

	flags *pflag.FlagSet
}

// backendFlags gives cmd the flags that choose a back end.
func backendFlags(cmd *cobra.Command) *backendOptions {
	o := new(backendOptions)
	o.addFlags(cmd)
	return o
}

func (o *backendOptions) addFlags(cmd *cobra.Command) {
	o.flags = cmd.Flags()
	o.flags.Var(choice{&o.kind, backendNames}, "backend", "where sandboxes run: local, docker, kubernetes or e2b (default $PADDOCK_BACKEND, or local)")
	o.flags.StringVar(&o.guestImage, "guest-image", "", "in a container, take Paddock's guest from the image `REF` (default $PADDOCK_GUEST_IMAGE, or paddock-guest:latest)")
	o.flags.BoolVar(&o.root, "root", false, "in a container, run commands as uid 0 rather than 1000")
	o.flags.StringVar(&o.cluster.Namespace, "namespace", "", "on Kubernetes, the pods' `NAMESPACE` (default: the context's)")
	o.flags.StringVar(&o.cluster.RuntimeClass, "runtime-class", "", "on Kubernetes, the `NAME` of the pods' RuntimeClass")
	o.flags.StringArrayVar(&o.nodeLabels, "node-selector", nil, "on Kubernetes, use only nodes with the label `KEY=VALUE`")
	o.flags.StringArrayVar(&o.cluster.Tolerations, "toleration", nil, "on Kubernetes, also use nodes with the taint `KEY[=VALUE][:EFFECT]`")
	o.flags.StringArrayVar(&o.cluster.PullSecrets, "pull-secret", nil, "on Kubernetes, pull images with the Secret of this `NAME`")
	o.flags.DurationVar(&o.cluster.ScheduleTimeout, "schedule-timeout", 0, "on Kubernetes, how long a pod may wait for a node (default 5s)")
	o.flags.StringSliceVar(&o.gaps, "e2b-accept", nil, "on E2B, accept these `GAPS` in its firewall: domains, secrets, connections, audit")
}

// settle fills in the defaults, and refuses the flags that the back end would ignore.
func (o *backendOptions) settle() (err error) {
	if o.kind == "" {
		if err := (choice{&o.kind, backendNames}).Set(cmp.Or(os.Getenv("PADDOCK_BACKEND"), onLocal)); err != nil {
			return usageError{fmt.Errorf("PADDOCK_BACKEND: %w", err)}
		}
	}
	o.guestImage = cmp.Or(o.guestImage, os.Getenv("PADDOCK_GUEST_IMAGE"))
	o.flags.Visit(func(f *pflag.Flag) {
		switch kinds, limited := onlyFor[f.Name]; {
		case !limited || err != nil:
		case !slices.Contains(kinds, o.kind):
			err = usageError{fmt.Errorf("--%s does not apply to the %s back end: it is for %s", f.Name, o.kind, strings.Join(kinds, " and "))}
		case isEmpty(f.Value): // as from an unset variable, which must not cost a sandbox its runtime
			err = usageError{fmt.Errorf("--%s is empty", f.Name)}
		}
	})
	if err != nil {
		return err
	}
	o.cluster.NodeSelector = map[string]string{}
	for _, label := range o.nodeLabels {
		key, value, ok := strings.Cut(label, "=")
		if _, twice := o.cluster.NodeSelector[key]; !ok || key == "" || twice {
			return usageError{fmt.Errorf("--node-selector %q: write KEY=VALUE, with each key once", label)}
		}
		o.cluster.NodeSelector[key] = value
	}
	return nil
}

func isEmpty(value pflag.Value) bool {
	if list, ok := value.(pflag.SliceValue); ok {
		return slices.Contains(list.GetSlice(), "")
	}
	return value.String() == ""
}

func (o *backendOptions) apply(_ context.Context, s *session) error {
	s.place = o
	return o.settle()
}

// open makes the back end, with its state in dir or, if that is empty, in the usual folder.
func (o *backendOptions) open(dir string) (backend, error) {
	switch o.kind {
	case onDocker:
		return docker.New(docker.Config{Dir: dir, GuestImage: o.guestImage, Root: o.root})
	case onKubernetes:
		c := o.cluster
		c.Dir, c.GuestImage, c.Root = dir, o.guestImage, o.root
		return kubernetes.New(c)
	case onE2B:
		c := e2b.Config{Dir: dir}
		for _, gap := range o.gaps {
			c.Accept = append(c.Accept, e2b.Gap(gap))
		}
		return e2b.New(c)
	}
	c := local.Config{Dir: dir, GuestPath: os.Getenv("PADDOCK_GUEST"), Cgroup: os.Getenv("PADDOCK_CGROUP"), RefreshImages: o.pull}
	if o.gvisor {
		c.Runsc = "runsc"
	}
	return local.New(c)
}
