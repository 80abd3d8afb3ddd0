package docker

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"
)

// The labels of containers. An image's own are overruled, since every container gets them all.
const (
	// labelKind is kindKept for a named sandbox, and otherwise kindDisposable.
	labelKind  = "paddock.kind"
	labelImage = "paddock.image"
	labelRoot  = "paddock.root"
	labelHome  = "paddock.home"
	// labelFormat is the version of a kept container's labels, mounts and command, which cannot be changed.
	labelFormat = "paddock.format"

	format         = "1"
	kindKept       = "kept"
	kindDisposable = "disposable"
)

// containerConfig and the types in it are the Engine API's.
type containerConfig struct {
	Image, Hostname, User, WorkingDir                             string
	Entrypoint                                                    []string
	Labels                                                        map[string]string
	OpenStdin, StdinOnce, AttachStdin, AttachStdout, AttachStderr bool
	Healthcheck                                                   struct{ Test []string }
	HostConfig                                                    hostConfig
}

type hostConfig struct {
	resources
	NetworkMode, IpcMode, CgroupnsMode        string
	CapDrop, CapAdd, SecurityOpt, VolumesFrom []string
	AutoRemove, Init                          bool
	LogConfig                                 struct{ Type string }
	Mounts                                    []mount
	ShmSize                                   int64             `json:",omitempty"`
	Sysctls                                   map[string]string `json:",omitempty"`
}

type resources struct {
	Memory     int64 `json:",omitempty"`
	MemorySwap int64 `json:",omitempty"`
	CPUPeriod  int64 `json:"CpuPeriod,omitempty"`
	CPUQuota   int64 `json:"CpuQuota,omitempty"`
	PidsLimit  int   `json:",omitempty"`
}

type mount struct {
	Type, Source, Target string
	ReadOnly             bool
	VolumeOptions        struct{ NoCopy bool }
}

// volume mounts one that gets nothing of the image's. Without a name it goes with its container.
func volume(name, target string, readOnly bool) mount {
	m := mount{Type: "volume", Source: name, Target: target, ReadOnly: readOnly}
	m.VolumeOptions.NoCopy = true
	return m
}

// confined describes a container that runs command and nothing else, whatever its image
// asks for, with no network and no capability, and that the engine removes when it ends.
func confined(imageID string, command []string, mounts ...mount) *containerConfig {
	c := &containerConfig{
		Image: imageID, User: "0:0", WorkingDir: "/", Entrypoint: command, Labels: map[string]string{labelKind: kindDisposable},
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		HostConfig: hostConfig{
			NetworkMode: "none", IpcMode: "private", CgroupnsMode: "private", CapDrop: []string{"ALL"},
			SecurityOpt: []string{"no-new-privileges"}, AutoRemove: true, Mounts: mounts,
		},
	}
	c.Healthcheck.Test, c.HostConfig.LogConfig.Type = []string{"NONE"}, "none"
	return c
}

// create outlasts its context, since the engine would go on, and then nobody would remove the container.
func (e *engine) create(ctx context.Context, name string, c *containerConfig) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return e.call(context.WithoutCancel(ctx), "POST /containers/create?name="+name, c, nil)
}

// run starts a container, and returns its streams.
func (e *engine) run(ctx context.Context, name string) (*attachment, error) {
	streams, err := e.attach(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := e.call(context.WithoutCancel(ctx), "POST /containers/"+name+"/start", nil, nil); err != nil {
		_ = streams.Close()
		return nil, err
	}
	return streams, nil
}

// existing is what the engine knows of a container.
type existing struct {
	Created time.Time
	Config  struct{ Labels map[string]string }
	State   struct{ Running bool }
	Mounts  []struct{ Name, Destination string }
}

func (e *engine) inspect(ctx context.Context, name string) (c existing, err error) {
	err = e.call(ctx, "GET /containers/"+name+"/json", nil, &c)
	return c, err
}

// stop returns once nothing runs in a container.
func (e *engine) stop(ctx context.Context, name string) error {
	// A stop, unlike a kill, is no error if the container has just ended by itself.
	if err := unless(e.call(ctx, "POST /containers/"+name+"/stop?t=0", nil, nil), http.StatusNotModified); err != nil {
		return unless(err, http.StatusNotFound)
	}
	return unless(e.call(ctx, "POST /containers/"+name+"/wait?condition=not-running", nil, nil), http.StatusNotFound)
}

// remove returns once a container is gone, with its volumes that have no name.
func (e *engine) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	for {
		// A conflict is the engine's own removal, under way.
		err := e.call(ctx, "DELETE /containers/"+name+"?force=1&v=1", nil, nil)
		if !refused(err, http.StatusConflict) {
			return unless(err, http.StatusNotFound)
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return errors.Join(err, context.Cause(ctx))
		}
	}
}

// abandoned is how long after its making a disposable container must be running.
const abandoned = 2 * callTime

// sweep removes disposable containers that were made before a time and are not running:
// their owner died before it started them, or the engine's machine went down.
func (e *engine) sweep(ctx context.Context, before time.Time) error {
	filters := `{"label":["` + labelKind + `=` + kindDisposable + `"],"status":["created","exited","dead"]}`
	var found []struct {
		ID      string
		Created int64
	}
	err := e.call(ctx, "GET /containers/json?all=1&filters="+url.QueryEscape(filters), nil, &found)
	for _, c := range found {
		if c.Created < before.Unix() {
			err = errors.Join(err, e.call(ctx, "DELETE /containers/"+url.PathEscape(c.ID)+"?v=1", nil, nil))
		}
	}
	return err
}
