package kubernetes

import (
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// kind is all of a Spec that cannot change once its pod exists.
type kind struct {
	image, home  string
	runtime      string
	memory, disk int64
	cpus         float64
}

// relayed says that the pod's network may not be in its node's kernel, where a port-forward looks.
func (k kind) relayed() bool { return k.runtime != "" }

const (
	podPrefix = "paddock-"
	nameLabel = "app.kubernetes.io/name"
	nameValue = "paddock-sandbox"
	// formatLabel is the version of what a pod's metadata mean. Only known ones are swept.
	formatLabel = "paddock-sandbox.github.io/format"
	format      = "1"
	// startAnnotation is how many seconds the pod's owner waits for it to start.
	startAnnotation = "paddock-sandbox.github.io/start-seconds"

	installContainer  = "install"
	firewallContainer = "firewall"
	relayContainer    = "relay"
	sandboxContainer  = "sandbox"

	// guestDisk is room for the guest's program, which counts as the pod's storage.
	guestDisk = 256 << 20
	nobody    = 65534
)

// object is a part of a request's body.
type object = map[string]any

// podFor describes a pod whose guest waits that long for a host with the key.
func (c Config) podFor(name string, k kind, key container.Key, wait time.Duration) object {
	workspaces := []object{{"name": "workspace", "mountPath": sandbox.Workspace}}
	if k.home != "" {
		workspaces = append(workspaces, object{"name": "workspace", "mountPath": k.home})
	}
	install := c.containerFor(installContainer, c.GuestImage, k, container.InstallCommand(), nil, false)
	install["volumeMounts"] = []object{{"name": "guest", "mountPath": container.GuestDir}}
	sealing := []string{container.SealCapability}
	if k.relayed() {
		sealing = append(sealing, container.GVisorSealCapability)
	}
	first := []object{install, c.containerFor(firewallContainer, c.GuestImage, k, container.SealCommand(), sealing, false)}
	if k.relayed() {
		first = append(first, c.relay())
	}
	main := c.containerFor(sandboxContainer, k.image, k, container.ListenCommand(wait), container.Capabilities(c.Root), true)
	main["env"] = []object{{"name": container.KeyVariable, "value": key.ForGuest()}}
	main["volumeMounts"] = append(workspaces, object{"name": "guest", "mountPath": container.GuestDir, "readOnly": true})

	selector := map[string]string{osLabel: "linux"}
	maps.Copy(selector, c.NodeSelector)
	var tolerations []toleration
	for _, text := range c.Tolerations {
		tolerations = append(tolerations, parseToleration(text))
	}
	var secrets []object
	for _, secret := range c.PullSecrets {
		secrets = append(secrets, object{"name": secret})
	}
	spec := object{
		"initContainers": first,
		"containers":     []object{main},
		"volumes": []object{
			{"name": "guest", "emptyDir": object{}},
			{"name": "workspace", "emptyDir": object{"sizeLimit": strconv.FormatInt(k.disk, 10)}},
		},
		// With no restarts, an init container that fails is the end of the pod.
		"restartPolicy":                 "Never",
		"terminationGracePeriodSeconds": 1,
		"automountServiceAccountToken":  false,
		"enableServiceLinks":            false,
		"hostname":                      container.Hostname,
		"dnsPolicy":                     "None",
		"dnsConfig":                     object{"nameservers": []string{jail.Resolver}},
		"securityContext":               object{"runAsUser": 0, "runAsGroup": 0, "seccompProfile": object{"type": "RuntimeDefault"}},
		"nodeSelector":                  selector,
		"tolerations":                   tolerations,
		"imagePullSecrets":              secrets,
	}
	if k.runtime != "" {
		spec["runtimeClassName"] = k.runtime
	}
	return object{
		"apiVersion": "v1", "kind": "Pod", "spec": spec,
		"metadata": object{
			"name":        name,
			"labels":      object{nameLabel: nameValue, formatLabel: format},
			"annotations": object{startAnnotation: fmt.Sprintf("%.0f", math.Ceil(c.startTime().Seconds()))},
		},
	}
}

// relay is a sidecar, so that the workload cannot see its processes, and it ends with the guest.
// Without limits of its own the pod would have none in all, and those are what bounds gVisor.
func (c Config) relay() object {
	relay := c.containerFor(relayContainer, c.GuestImage, relayKind, container.IdleCommand(), nil, false)
	relay["restartPolicy"] = "Always"
	relay["env"] = []object{{"name": "GOMAXPROCS", "value": "2"}}
	maps.Copy(relay["securityContext"].(object), object{"runAsUser": nobody, "runAsGroup": nobody})
	return relay
}

// relayKind comes to 64 MiB of memory and 1 MiB of disk.
var relayKind = kind{memory: 32 << 20, cpus: 0.25, disk: 1<<20 - guestDisk}

func (c Config) containerFor(name, image string, k kind, command, capabilities []string, writable bool) object {
	pull := "IfNotPresent"
	if name != sandboxContainer && !strings.Contains(image, "/") {
		pull = "Never" // a public registry's image of that name must not become the firewall
	}
	return object{
		"name": name, "image": image, "imagePullPolicy": pull, "command": command, "workingDir": "/",
		"terminationMessagePolicy": "FallbackToLogsOnError",
		"resources":                object{"limits": k.resources(1), "requests": k.resources(c.Reserve)},
		"securityContext": object{
			"allowPrivilegeEscalation": false,
			"readOnlyRootFilesystem":   !writable,
			"capabilities":             object{"drop": []string{"ALL"}, "add": capabilities},
		},
	}
}

// resources is a share of what the workload and the guest may use.
func (k kind) resources(share float64) object {
	part := func(whole float64) string { return fmt.Sprintf("%.0f", math.Ceil(whole*share)) }
	return object{
		"memory":            part(float64(k.memory + container.GuestMemory)),
		"cpu":               part(math.Round(k.cpus*1000)) + "m",
		"ephemeral-storage": part(float64(k.disk + guestDisk)),
	}
}

// startTime bounds the whole of a pod's start.
func (c Config) startTime() time.Duration { return c.ScheduleTimeout + c.StartTimeout }
