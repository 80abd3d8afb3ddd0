package api

import "time"

// Role says what a key may do.
type Role string

// The roles.
const (
	// Agent runs scripts and uses sandboxes and snapshots. It cannot approve.
	Agent Role = "agent"
	// Approver answers approvals, and reads the audit log. It runs nothing.
	Approver Role = "approver"
	// Admin does both, and manages its tenant's secrets and keys.
	Admin Role = "admin"
	// Operator is an admin that also manages every tenant's keys and quotas, and reads metrics.
	Operator Role = "operator"
)

// Key describes an API key.
type Key struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Tenant  string    `json:"tenant"`
	Role    Role      `json:"role" enum:"agent,approver,admin,operator"`
	Created time.Time `json:"created"`
	Key     string    `json:"key,omitempty" doc:"The key itself. It is shown once, when it is made."`
}

// NewKey asks for a key.
type NewKey struct {
	Name   string `json:"name,omitempty" maxLength:"100"`
	Role   Role   `json:"role" enum:"agent,approver,admin,operator"`
	Tenant string `json:"tenant,omitempty" maxLength:"40" doc:"By default the caller's. An operator may name another, which is made if it is new."`
}

// Quotas bound a tenant.
type Quotas struct {
	Sandboxes         int `json:"sandboxes,omitempty" minimum:"1" doc:"Sandboxes in any state."`
	LiveSandboxes     int `json:"liveSandboxes,omitempty" minimum:"1" doc:"Sandboxes that hold processes, on each server."`
	Snapshots         int `json:"snapshots,omitempty" minimum:"1" doc:"Snapshots that were asked for or imported."`
	Runs              int `json:"runs,omitempty" minimum:"1" doc:"Scripts in progress, on each server."`
	PausedRuns        int `json:"pausedRuns,omitempty" minimum:"1"`
	Tasks             int `json:"tasks,omitempty" minimum:"1" doc:"Tasks in any state."`
	Secrets           int `json:"secrets,omitempty" minimum:"1"`
	Keys              int `json:"keys,omitempty" minimum:"1"`
	Requests          int `json:"requests,omitempty" minimum:"1" doc:"Requests in progress, streams included, for each role and on each server."`
	RequestsPerSecond int `json:"requestsPerSecond,omitempty" minimum:"1" doc:"For each role, and on each server."`
}

// Tenant describes a tenant.
type Tenant struct {
	Name   string `json:"name"`
	Quotas Quotas `json:"quotas" doc:"Those in force."`
}

// Identity tells a caller who it is.
type Identity struct {
	Key    Key    `json:"key"`
	Quotas Quotas `json:"quotas"`
}

// Secret describes a secret. Its value is never read back.
type Secret struct {
	Name    string    `json:"name"`
	Domains []string  `json:"domains" nullable:"false"`
	Ask     bool      `json:"ask,omitempty"`
	Updated time.Time `json:"updated"`
}

// NewSecret sets a secret.
type NewSecret struct {
	Value   string   `json:"value" minLength:"1" maxLength:"16384" writeOnly:"true"`
	Domains []string `json:"domains" minItems:"1" maxItems:"100" nullable:"false" doc:"The only domains to which it may be sent, as patterns of a policy."`
	Ask     bool     `json:"ask,omitempty" doc:"Only a rule that asks a person may use it."`
}

// AuditRecord is an entry of the audit log.
type AuditRecord struct {
	Cursor  string    `json:"cursor" doc:"Its place in the log."`
	Time    time.Time `json:"time"`
	Action  string    `json:"action" doc:"What happened, such as egress, sandbox.create or approval.answer."`
	Key     string    `json:"key,omitempty" doc:"The id of the key that did it."`
	Subject string    `json:"subject,omitempty" doc:"The sandbox, run, task, snapshot, secret or key that it concerns."`
	Detail  JSON      `json:"detail,omitempty" doc:"For egress, the firewall's record."`
}

// AuditEvent is a line of an audit log that is being followed.
type AuditEvent struct {
	Type   string       `json:"type" enum:"record,error,ping" doc:"Skip the types that you do not know."`
	Record *AuditRecord `json:"record,omitempty"`
	Error  *Error       `json:"error,omitempty"`
}
