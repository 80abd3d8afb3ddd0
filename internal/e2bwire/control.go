// Package e2bwire has the messages and the framing of E2B's API, for both its sides:
// the control calls, the daemon in each sandbox, and the code interpreter.
package e2bwire

import (
	"encoding/json"
	"time"
)

// The headers.
const (
	HeaderKey          = "X-Api-Key"
	HeaderNextToken    = "X-Next-Token"
	HeaderSandbox      = "E2b-Sandbox-Id"
	HeaderPort         = "E2b-Sandbox-Port"
	HeaderAccessToken  = "X-Access-Token"
	HeaderTrafficToken = "E2b-Traffic-Access-Token"
	HeaderTimeout      = "Connect-Timeout-Ms"
	HeaderKeepalive    = "Keepalive-Ping-Interval"
)

// Error is the body of a failed call that is not an RPC. Code repeats the status.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// NewSandbox asks for a sandbox. Timeouts are in seconds.
type NewSandbox struct {
	TemplateID      string            `json:"templateID"`
	Timeout         *int              `json:"timeout,omitempty"`
	EnvVars         map[string]string `json:"envVars,omitempty"`
	Metadata        map[string]string `json:"metadata,omitempty"`
	AllowInternet   *bool             `json:"allow_internet_access,omitempty"`
	Network         Network           `json:"network,omitzero"`
	Secure          *bool             `json:"secure,omitempty"`
	AutoPause       bool              `json:"autoPause,omitempty"`
	AutoPauseMemory *bool             `json:"autoPauseMemory,omitempty"`
	AutoResume      *Switch           `json:"autoResume,omitempty"`
	VolumeMounts    []json.RawMessage `json:"volumeMounts,omitempty"`
	MCP             map[string]any    `json:"mcp,omitempty"`
	IAM             map[string]any    `json:"iam,omitempty"`
}

// Switch turns a feature on or off.
type Switch struct {
	Enabled bool `json:"enabled"`
}

// Network is a sandbox's firewall. What it allows beats what it denies.
type Network struct {
	AllowOut           []string          `json:"allowOut,omitempty"`
	DenyOut            []string          `json:"denyOut,omitempty"`
	Rules              map[string][]Rule `json:"rules,omitempty"`
	AllowPublicTraffic *bool             `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost    string            `json:"maskRequestHost,omitempty"`
	HTTPSPorts         []int             `json:"httpsPorts,omitempty"`
	DNSServers         []string          `json:"dnsServers,omitempty"`
	EgressProxy        map[string]any    `json:"egressProxy,omitempty"`
}

// Rule changes the HTTPS requests to a domain.
type Rule struct {
	Transform Transform `json:"transform,omitzero"`
}

// Transform sets headers.
type Transform struct {
	Headers map[string]string `json:"headers,omitempty"`
}

// NetworkUpdate replaces a sandbox's firewall.
type NetworkUpdate struct {
	Network
	AllowInternet *bool `json:"allow_internet_access,omitempty"`
}

// Sandbox is the answer to a creation or a connection.
type Sandbox struct {
	TemplateID   string `json:"templateID"`
	SandboxID    string `json:"sandboxID"`
	ClientID     string `json:"clientID"`
	EnvdVersion  string `json:"envdVersion"`
	AccessToken  string `json:"envdAccessToken,omitempty"`
	TrafficToken string `json:"trafficAccessToken,omitempty"`
	Domain       string `json:"domain,omitempty"`
}

// Detail describes a sandbox, whose state is running or paused.
type Detail struct {
	Sandbox
	StartedAt     time.Time         `json:"startedAt"`
	EndAt         time.Time         `json:"endAt"`
	State         string            `json:"state"`
	CPUCount      int               `json:"cpuCount"`
	MemoryMB      int64             `json:"memoryMB"`
	DiskSizeMB    int64             `json:"diskSizeMB"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	AllowInternet *bool             `json:"allowInternetAccess,omitempty"`
	Network       Network           `json:"network,omitzero"`
	Lifecycle     Lifecycle         `json:"lifecycle"`
}

// Lifecycle says whether a sandbox's timeout is to pause or to kill it.
type Lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

// Timeout sets when a sandbox expires.
type Timeout struct {
	Timeout *int `json:"timeout"`
}

// Connect resumes a sandbox, without its processes if Memory is false.
type Connect struct {
	Timeout *int  `json:"timeout,omitempty"`
	Memory  *bool `json:"memory,omitempty"`
}

// Pause pauses a sandbox, and ends its processes if Memory is false.
type Pause struct {
	Memory *bool `json:"memory,omitempty"`
}

// Fork asks for copies of a sandbox.
type Fork struct {
	Timeout *int `json:"timeout,omitempty"`
	Count   *int `json:"count,omitempty"`
}

// Forked is the outcome for one copy.
type Forked struct {
	Sandbox *Sandbox `json:"sandbox,omitempty"`
	Error   *Error   `json:"error,omitempty"`
}

// NewSnapshot asks for a snapshot.
type NewSnapshot struct {
	Name   string `json:"name,omitempty"`
	Memory *bool  `json:"memory,omitempty"`
}

// Snapshot describes a snapshot, whose id can stand for a template.
type Snapshot struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}
