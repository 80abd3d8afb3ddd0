package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/kubernetes"
)

// A reading has figures by the name of their row.
type reading map[string]float64

// costs reports what a sandbox on Kubernetes costs from its start until its pod is gone,
// less what the idle cluster uses in the same time, and what it holds while it is idle.
func costs() error {
	return onCluster(0, func(backend *kubernetes.Backend) error {
		if _, err := live(backend, 1); err != nil { // the first pays for connections and caches
			return err
		}
		var counted [3]reading
		var err error
		if counted[0], err = counters(); err != nil {
			return err
		}
		start := time.Now()
		held, err := live(backend, *pods)
		if err != nil {
			return err
		}
		took := time.Since(start)
		if counted[1], err = counters(); err != nil {
			return err
		}
		time.Sleep(took)
		if counted[2], err = counters(); err != nil {
			return err
		}
		for name, middle := range counted[1] {
			held[name] = middle - counted[0][name] - (counted[2][name] - middle)
		}
		fmt.Println("\n| Cost of a sandbox on Kubernetes | Each |\n|---|---:|")
		for _, name := range slices.Sorted(maps.Keys(held)) {
			if each := held[name] / float64(*pods); each != 0 {
				fmt.Printf("| %s | %.1f |\n", name, each)
			}
		}
		return nil
	})
}

// live opens n sandboxes, runs a command in each, and ends them. It returns the memory that they held together.
func live(backend sandbox.Backend, n int) (reading, error) {
	before := memory()
	var all []*sandbox.Sandbox
	for range n {
		sb, err := open(backend)
		if err != nil {
			return nil, err
		}
		all = append(all, sb)
	}
	held := memory()
	for name := range held {
		held[name] -= before[name]
	}
	for _, sb := range all {
		if err := sb.Close(); err != nil {
			return nil, err
		}
	}
	return held, do("kubectl wait --for delete --timeout 5m pods --all")
}

// figure returns the number after a key at the start of a line, or 0 if the file has gone.
func figure(path, key string) float64 {
	data, _ := os.ReadFile(path)
	for line := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			n, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
			return n
		}
	}
	return 0
}

// processes returns the folders in /proc of the rig's processes with these names, as the kernel cuts them.
func processes(names ...string) (found []string) {
	all, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, path := range all {
		if name, _ := os.ReadFile(path); slices.Contains(names, strings.TrimSpace(string(name))) {
			found = append(found, filepath.Dir(path))
		}
	}
	return found
}

func memory() reading {
	debug.FreeOSMemory()
	const group = "/sys/fs/cgroup/memory/kubepods/memory."
	r := reading{
		"Memory, MiB: Paddock":                        figure("/proc/self/status", "RssAnon:") / (1 << 10),
		"Memory, MiB: the pod's processes":            figure(group+"stat", "total_rss ") / (1 << 20),
		"Memory, MiB: the pod, with its cached files": figure(group+"usage_in_bytes", "") / (1 << 20),
	}
	for _, process := range processes("containerd-shim") {
		r["Memory, MiB: containerd's shim"] += figure(process+"/status", "RssAnon:") / (1 << 10)
	}
	return r
}

// cpuTime returns the milliseconds that processes have used.
func cpuTime(folders ...string) (ms float64) {
	for _, folder := range folders {
		stat, _ := os.ReadFile(folder + "/stat")
		_, rest, _ := strings.Cut(string(stat), ") ")
		for _, field := range strings.Fields(rest)[11:13] { // user and system, in hundredths of a second
			ticks, _ := strconv.ParseFloat(field, 64)
			ms += 10 * ticks
		}
	}
	return ms
}

var requests = regexp.MustCompile(`(?m)^apiserver_request_total\{.*,resource="(pods|events)",.*subresource="(\w*)",verb="(\w+)".*\} (\S+)$`)

// counters reads what only grows. The API calls are those of Paddock, the scheduler and
// the kubelet, and the few with which kubectl waits for the pods to go.
func counters() (reading, error) {
	own := cpuTime("/proc/self")
	control := cpuTime(processes("kube-apiserver", "etcd", "kube-scheduler", "kube-controller")...)
	r := reading{
		"CPU, ms: Paddock":           own,
		"CPU, ms: the control plane": control,
		"CPU, ms: the node":          figure("/sys/fs/cgroup/cpuacct/cpuacct.usage", "")/1e6 - own - control,
	}
	metrics, err := output("kubectl", "get", "--raw", "/metrics")
	for _, match := range requests.FindAllStringSubmatch(metrics, -1) {
		n, _ := strconv.ParseFloat(match[4], 64)
		r["API calls: "+strings.TrimSuffix(match[1]+"/"+match[2], "/")+" "+match[3]] += n
		r["API calls, in all"] += n
	}
	return r, err
}
