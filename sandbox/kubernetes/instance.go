package kubernetes

import (
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// instance is a sandbox in a pod. It is no [sandbox.Pauser], so that package sandbox
// pauses it by snapshot and replaces it when it is lost.
type instance struct {
	*container.Guest
	pod    *pod
	limits sandbox.Limits
}

func (i *instance) Limits() (sandbox.Limits, []sandbox.Unenforced) {
	limits := i.limits
	limits.Processes = 0
	return limits, []sandbox.Unenforced{{Limit: sandbox.LimitProcesses, Reason: noProcessLimit}}
}

// Close does not wait for the node, which takes a few seconds to clear the pod away.
func (i *instance) Close() error {
	select {
	case <-i.Done():
		why := i.pod.explain()
		_ = i.pod.remove() // what is left is swept
		return fmt.Errorf("%w (%s)", why, i.pod)
	default:
		_ = i.Guest.Close() // the pod's end closes the channel anyway
		return i.pod.remove()
	}
}
