package egress

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
)

const (
	// RecordVersion is the format of a [Record].
	RecordVersion = 1
	// maxRecordText bounds each text in a record that the sandbox or an upstream chose.
	maxRecordText = 1024
)

// Record tells of one decision: on a DNS query, a connection that is relayed or
// refused, or an HTTP request. An audit log is records as JSON, one to a line. They
// hold no query, header value or body, but their texts come from the sandbox.
type Record struct {
	Version     int       `json:"version"`
	Time        time.Time `json:"time"`
	SandboxID   string    `json:"sandboxId,omitempty"`
	SandboxName string    `json:"sandboxName,omitempty"`

	Protocol Protocol `json:"protocol"`
	Host     string   `json:"host"`
	Port     uint16   `json:"port,omitempty"`
	// Method is that of a request, or the type of a DNS query.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// ECH is set if a relayed handshake held an encrypted hello, or a decoy of one.
	ECH bool `json:"ech,omitempty"`

	Decision

	// Address is the one that a connection was relayed to, or that was refused.
	Address string `json:"address,omitempty"`
	// Status is that of the reply to a request.
	Status int `json:"status,omitempty"`
	// Error says why something that was allowed failed, or adds to a refusal's reason.
	Error string `json:"error,omitempty"`
}

func recordOf(r Request, v verdict) Record {
	return Record{Protocol: r.Protocol, Host: r.Host, Port: r.Port, Method: r.Method, Path: r.Path, Decision: v.Decision}
}

// audit records a decision on what the sandbox did. Queries, and all that no upstream
// answers, cost the sandbox next to nothing, so they wait their turn.
func (g *Gateway) audit(r Record) {
	if r.Protocol == ProtocolDNS || !r.Allowed() || r.Error != "" {
		_ = g.pace.Wait(g.life) // it fails only when the gateway closes
	}
	g.write(r)
}

func (g *Gateway) write(r Record) {
	if g.config.Audit == nil {
		return
	}
	r.Version, r.Time, r.SandboxID, r.SandboxName = RecordVersion, time.Now().UTC(), g.config.SandboxID, g.config.SandboxName
	for _, text := range []*string{&r.Host, &r.Method, &r.Path, &r.Error} {
		if len(*text) > maxRecordText {
			*text = strings.ToValidUTF8((*text)[:maxRecordText], "") + "…"
		}
	}
	if g.config.Audit(r) != nil {
		g.shut()
	}
}

// encodeJSON is for people's eyes, and for values that cannot fail to encode.
func encodeJSON(v any) []byte {
	var out bytes.Buffer
	e := json.NewEncoder(&out)
	e.SetEscapeHTML(false)
	_ = e.Encode(v)
	return bytes.TrimSpace(out.Bytes())
}
