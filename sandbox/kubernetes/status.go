package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/container"
)

// podState is what is read of a pod.
type podState struct {
	Metadata struct {
		Name, ResourceVersion                string
		Annotations                          map[string]string
		CreationTimestamp, DeletionTimestamp time.Time
	}
	Status struct {
		Phase, Reason, Message                   string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []containerState
	}
	// gone says that it no longer exists.
	gone bool
}

type condition struct {
	Type, Status, Reason, Message string
	LastTransitionTime            time.Time
}

type containerState struct {
	Name, Image string
	State       struct {
		Waiting    *struct{ Reason, Message string }
		Running    *struct{}
		Terminated *struct {
			Reason, Message string
			ExitCode        int
		}
	}
}

func (s *podState) containers() []containerState {
	return slices.Concat(s.Status.InitContainerStatuses, s.Status.ContainerStatuses)
}

func (s *podState) condition(name, status string) (condition, bool) {
	for _, c := range s.Status.Conditions {
		if c.Type == name && c.Status == status {
			return c, true
		}
	}
	return condition{}, false
}

func (s *podState) running() bool {
	return slices.ContainsFunc(s.Status.ContainerStatuses, func(c containerState) bool {
		return c.Name == sandboxContainer && c.State.Running != nil
	})
}

func (s *podState) finished() bool {
	return s.Status.Phase == "Succeeded" || s.Status.Phase == "Failed"
}

func (s *podState) deleted() bool { return s.gone || !s.Metadata.DeletionTimestamp.IsZero() }

var errHungUp = errors.New("the connection to the pod was lost")

// ending says why the pod has ended, or returns nil.
func (s *podState) ending() error {
	if !s.finished() && !s.deleted() {
		return nil
	}
	if s.Status.Reason == "Evicted" {
		return fmt.Errorf("the pod was evicted: %s", strings.TrimSpace(s.Status.Message))
	}
	if c, ok := s.condition("DisruptionTarget", "True"); ok {
		return fmt.Errorf("the pod was evicted: %s", cmp.Or(c.Message, c.Reason))
	}
	if s.deleted() {
		return errors.New("the pod was deleted")
	}
	if s.Status.Reason != "" {
		return fmt.Errorf("the node ended the pod (%s): %s", s.Status.Reason, s.Status.Message)
	}
	for _, c := range s.containers() {
		switch end := c.State.Terminated; {
		case end == nil || end.ExitCode == 0:
		case end.Reason == "OOMKilled":
			return errors.New("the pod ran out of memory")
		default:
			return fmt.Errorf("%w (status %d): %s", failureOf(c.Name), end.ExitCode, quoted(end.Message))
		}
	}
	return errHungUp
}

func failureOf(name string) error {
	switch name {
	case installContainer:
		return errors.New("the guest's program could not be copied from the guest image")
	case firewallContainer:
		return errors.New("the firewall could not be installed")
	case sandboxContainer:
		return errors.New("the guest failed")
	}
	return fmt.Errorf("the container %s failed", name)
}

// stuck says why a container will not start, or returns nil. Kubernetes would try for ever.
func (s *podState) stuck() error {
	for _, c := range s.containers() {
		if c.State.Waiting == nil {
			continue
		}
		switch why := *c.State.Waiting; why.Reason {
		case "ErrImageNeverPull":
			return fmt.Errorf("the node lacks the image %s, and a guest image is pulled only if its name has a slash: push one with: %s -push -name HOST/NAME", c.Image, container.BuildHint)
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
			what := "guest image"
			if c.Name == sandboxContainer {
				what = "image"
			}
			return fmt.Errorf("the %s %s cannot be pulled: %s", what, c.Image, cmp.Or(why.Message, why.Reason))
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return fmt.Errorf("the container %s cannot be started: %s", c.Name, cmp.Or(why.Message, why.Reason))
		}
	}
	return nil
}

// quoted is for text that a workload may have had a hand in.
func quoted(text string) string {
	text = strings.TrimSpace(text)
	return strconv.Quote(text[:min(len(text), 1000)])
}
