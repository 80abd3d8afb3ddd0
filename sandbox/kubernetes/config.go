// Package kubernetes runs each sandbox in a pod. It talks only to the API server, from
// inside the cluster or outside. See docs/kubernetes.md.
package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/container"
)

// Config describes a back end. The zero value is safe.
type Config struct {
	// Kubeconfig is a file. The default is $KUBECONFIG, then ~/.kube/config, and then, in a
	// pod, its service account.
	Kubeconfig string
	// Context is one of that file's. The default is the current one.
	Context string
	// Namespace holds the pods, and must exist. The default is the context's, or the pod's own.
	Namespace string

	// Image is that of a sandbox that names none. The default is python:3.13-slim, and may change.
	Image string
	// GuestImage has paddock-guest or paddock, for Linux, at /paddock. The default is
	// paddock-guest:latest. A name without a slash is never pulled, and must be on the nodes.
	GuestImage string
	// PullSecrets names the namespace's Secrets for pulling images.
	PullSecrets []string

	// RuntimeClass names the pods' runtime. The default is the cluster's, or the one that a
	// named sandbox last had. With one, Paddock needs the right to pods/exec.
	RuntimeClass string
	// NodeSelector has the labels that a node must have. kubernetes.io/os is always linux.
	NodeSelector map[string]string
	// Tolerations are the taints that a node may have, each as KEY[=VALUE][:EFFECT].
	Tolerations []string
	// Root makes commands run as uid 0 rather than 1000. That is the node's root, with few
	// capabilities, unless the runtime maps user ids.
	Root bool
	// Reserve is the share of its memory, CPU and disk limits that a pod requests, up to 1.
	// The default is 1/16.
	Reserve float64

	// Warm is how many pods are kept ready, up to 1,000, for each of the last four kinds of
	// sandbox that were started. A kind is an image, a home, and the limits on memory, CPU
	// and disk. The default is none.
	Warm int
	// ScheduleTimeout is how long a pod may be without a node that fits, or a network. The
	// default is 5 seconds. A cluster that adds nodes on demand needs minutes.
	ScheduleTimeout time.Duration
	// StartTimeout bounds the rest of a pod's start, with the pulling of its images. The
	// default is 5 minutes. Neither time can be more than an hour.
	StartTimeout time.Duration

	// Dir holds the records of named sandboxes, and snapshots. The default is
	// $PADDOCK_HOME, and without that, paddock in the user's XDG state folder.
	Dir string
}

const (
	defaultImage = "python:3.13-slim"
	maxWarm      = 1000
)

// settled returns a checked copy with the defaults filled in.
func (c Config) settled() (Config, error) {
	c.Image = cmp.Or(c.Image, defaultImage)
	c.GuestImage = cmp.Or(c.GuestImage, container.DefaultGuestImage)
	c.Reserve = cmp.Or(c.Reserve, 1.0/16)
	c.ScheduleTimeout = cmp.Or(c.ScheduleTimeout, 5*time.Second)
	c.StartTimeout = cmp.Or(c.StartTimeout, 5*time.Minute)
	c.PullSecrets, c.Tolerations, c.NodeSelector = slices.Clone(c.PullSecrets), slices.Clone(c.Tolerations), maps.Clone(c.NodeSelector)
	switch {
	case !(c.Reserve > 0 && c.Reserve <= 1): // NaN fails both
		return c, fmt.Errorf("the share to reserve is %v, and must be above 0 and at most 1", c.Reserve)
	case c.Warm < 0 || c.Warm > maxWarm:
		return c, fmt.Errorf("the number of warm pods is %d, and must be between 0 and %d", c.Warm, maxWarm)
	case c.ScheduleTimeout < 0 || c.ScheduleTimeout > time.Hour:
		return c, fmt.Errorf("the schedule timeout is %v, and must be between 0 and an hour", c.ScheduleTimeout)
	case c.StartTimeout < 0 || c.StartTimeout > time.Hour:
		return c, fmt.Errorf("the start timeout is %v, and must be between 0 and an hour", c.StartTimeout)
	case cmp.Or(c.NodeSelector[osLabel], "linux") != "linux":
		return c, fmt.Errorf("the node selector asks for %s nodes, and sandboxes need linux", c.NodeSelector[osLabel])
	}
	for _, text := range c.Tolerations {
		switch t := parseToleration(text); {
		case t.Key == "":
			return c, fmt.Errorf("the toleration %q has no key: write KEY[=VALUE][:EFFECT]", text)
		case !slices.Contains([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, t.Effect):
			return c, fmt.Errorf("the effect of the toleration %q must be NoSchedule, PreferNoSchedule or NoExecute", text)
		}
	}
	return c, nil
}

const osLabel = "kubernetes.io/os"

type toleration struct {
	Key      string `json:"key"`
	Operator string `json:"operator"`
	Value    string `json:"value,omitempty"`
	Effect   string `json:"effect,omitempty"`
}

func parseToleration(text string) toleration {
	taint, effect, _ := strings.Cut(text, ":")
	if key, value, ok := strings.Cut(taint, "="); ok {
		return toleration{Key: key, Operator: "Equal", Value: value, Effect: effect}
	}
	return toleration{Key: taint, Operator: "Exists", Effect: effect}
}
