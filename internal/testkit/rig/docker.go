package rig

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

//go:embed docker.sh
var dockerScript string

// An Engine is a running Docker engine.
type Engine struct {
	Host string // as for DOCKER_HOST
	Store
}

var engines struct {
	sync.Mutex
	byFlags map[string]func() (*Engine, error)
}

// Docker returns the engine that DOCKER_HOST names, which the first call starts. It
// has the images [Busybox], [Tools] and [Guest]. Each list of flags for dockerd,
// such as "--userns-remap=default", gives another engine, without a bridge.
func Docker(t testing.TB, flags ...string) *Engine {
	t.Helper()
	need(t)
	needTools(t)
	engine, err := StartDocker(flags...)
	must(t, err)
	return engine
}

// StartDocker is [Docker] for a program that has called [Enter].
func StartDocker(flags ...string) (*Engine, error) {
	key := strings.Join(flags, "\x00")
	engines.Lock()
	start := engines.byFlags[key]
	if start == nil {
		name, network := "docker0", "--bridge=rig0"
		if len(flags) > 0 {
			name, network = fmt.Sprint("docker", len(engines.byFlags)+1), "--bridge=none"
		}
		start = sync.OnceValues(func() (*Engine, error) { return startEngine(name, append([]string{network}, flags...)) })
		if engines.byFlags == nil {
			engines.byFlags = map[string]func() (*Engine, error){}
		}
		engines.byFlags[key] = start
	}
	engines.Unlock()
	return start()
}

func startEngine(name string, flags []string) (*Engine, error) {
	folder := filepath.Join(dir(), name)
	host := "unix://" + folder + "/socket"
	engine := &Engine{Host: host, Store: Store{
		load:   []string{"docker", "--host", host, "load", "--quiet"},
		layers: []string{folder + "/data/overlay2/*/diff", folder + "/data/*.*/overlay2/*/diff"},
	}}
	return engine, engine.start(script(daemonsScript+dockerScript, append([]string{folder}, flags...)...))
}
