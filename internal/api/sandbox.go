package api

import "time"

// State is that of a sandbox.
type State string

// The states.
const (
	Running State = "running"
	// Paused has its processes frozen.
	Paused State = "paused"
	// Stopped has only its files.
	Stopped State = "stopped"
)

// What becomes of a sandbox when its time is up.
const (
	ExpiryPause  = "pause"
	ExpiryDelete = "delete"
)

// Limits bound a sandbox. A field that is left out has its default.
type Limits struct {
	MemoryBytes int64   `json:"memoryBytes,omitempty" minimum:"0"`
	CPUs        float64 `json:"cpus,omitempty" minimum:"0"`
	Processes   int     `json:"processes,omitempty" minimum:"0"`
	DiskBytes   int64   `json:"diskBytes,omitempty" minimum:"0"`
	Background  int     `json:"background,omitempty" minimum:"0" doc:"Background processes at once."`
}

// NewSandbox asks for a sandbox.
type NewSandbox struct {
	Name           string            `json:"name,omitempty" maxLength:"64" doc:"Unique in the tenant. It can stand for the id in every path."`
	Image          string            `json:"image,omitempty" maxLength:"200" doc:"The name of an image that the operator offers."`
	From           string            `json:"from,omitempty" maxLength:"200" doc:"The id of a snapshot to start from."`
	Manifest       JSON              `json:"manifest,omitempty" doc:"A manifest, or a string that holds one as YAML."`
	Policy         JSON              `json:"policy,omitempty" doc:"An egress policy, or a string that holds one as YAML. The default is deny-all."`
	Env            map[string]string `json:"env,omitempty" maxProperties:"1000" doc:"The sandbox can read it, so it is no place for secrets."`
	Metadata       map[string]string `json:"metadata,omitempty" maxProperties:"100" doc:"The caller's notes, up to 16 KiB."`
	Limits         Limits            `json:"limits,omitzero" required:"false"`
	TimeoutSeconds int               `json:"timeoutSeconds,omitempty" minimum:"0" doc:"Until it expires. The default is 1,800."`
	OnExpiry       string            `json:"onExpiry,omitempty" enum:"pause,delete" doc:"The default is pause."`
}

// Sandbox describes a sandbox.
type Sandbox struct {
	ID         string            `json:"id"`
	Name       string            `json:"name,omitempty"`
	State      State             `json:"state" enum:"running,paused,stopped" doc:"A paused sandbox has its processes frozen, and a stopped one has only its files. A request that needs it wakes either."`
	Image      string            `json:"image,omitempty"`
	From       string            `json:"from,omitempty" doc:"The snapshot that it was forked from."`
	Metadata   map[string]string `json:"metadata,omitempty"`
	Limits     Limits            `json:"limits" doc:"Those in force when it last ran."`
	Created    time.Time         `json:"created"`
	Expires    time.Time         `json:"expires,omitzero" required:"false" doc:"It is left out while the sandbox is at rest."`
	OnExpiry   string            `json:"onExpiry" enum:"pause,delete"`
	Generation int               `json:"generation" doc:"It rises each time that the sandbox starts again without its processes."`
	Previous   string            `json:"previous,omitempty" doc:"In the answer to a rollback, the snapshot of the files that were replaced."`
	Notices    []string          `json:"notices,omitempty" doc:"What its last start could not enforce or restore."`
}

// Renewal sets when a sandbox expires.
type Renewal struct {
	TimeoutSeconds int `json:"timeoutSeconds" minimum:"1" doc:"From now."`
}

// Fork asks for a copy of a sandbox's files, with its environment, limits and policy.
type Fork struct {
	Name           string            `json:"name,omitempty" maxLength:"64"`
	Metadata       map[string]string `json:"metadata,omitempty" maxProperties:"100"`
	TimeoutSeconds int               `json:"timeoutSeconds,omitempty" minimum:"0"`
}

// Rollback replaces a sandbox's files with those of a snapshot.
type Rollback struct {
	Snapshot string `json:"snapshot" minLength:"1" maxLength:"200"`
	Discard  bool   `json:"discard,omitempty" doc:"Do not save the present files first."`
}

// NewPolicy replaces an egress policy.
type NewPolicy struct {
	Policy JSON `json:"policy" doc:"An egress policy, or a string that holds one as YAML."`
}

// Policy is a sandbox's egress policy.
type Policy struct {
	Policy   JSON     `json:"policy" doc:"Header values that were written out are redacted."`
	Warnings []string `json:"warnings,omitempty"`
}

// Port is a way to a sandbox's HTTP port.
type Port struct {
	Port int    `json:"port"`
	URL  string `json:"url" doc:"Whoever has it can reach that port, until the sandbox's tokens are revoked."`
}

// Snapshot describes a snapshot.
type Snapshot struct {
	ID      string    `json:"id"`
	Sandbox string    `json:"sandbox,omitempty" doc:"The id of the sandbox that took it."`
	Parent  string    `json:"parent,omitempty"`
	Time    time.Time `json:"time"`
	Pinned  bool      `json:"pinned" doc:"It was asked for, and stays until it is deleted."`
	Entries int64     `json:"entries"`
	Bytes   int64     `json:"bytes"`
	Stored  int64     `json:"stored" doc:"The bytes of compressed data that it added to the store."`
}
