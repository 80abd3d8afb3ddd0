package egress

// Protocol is what a client speaks.
type Protocol string

// The protocols that a policy tells apart.
const (
	ProtocolDNS      Protocol = "dns"      // a query for a name
	ProtocolTLS      Protocol = "tls"      // a handshake
	ProtocolPostgres Protocol = "postgres" // a handshake inside PostgreSQL's protocol
	ProtocolHTTP     Protocol = "http"     // a request in the clear
	ProtocolHTTPS    Protocol = "https"    // a request inside TLS
	ProtocolTCP      Protocol = "tcp"      // any other connection
)

// Action is what a gateway does.
type Action string

// The actions.
const (
	ActionDeny      Action = "deny"
	ActionAllow     Action = "allow"     // pass it on unchanged
	ActionTerminate Action = "terminate" // end TLS at the gateway, and judge each request
	ActionTransform Action = "transform" // pass it on with the rule's headers
	ActionForward   Action = "forward"   // send it to the rule's forwardURL
	ActionRespond   Action = "respond"   // answer with the rule's response
)

// Reason names the cause of a decision. More may be added.
type Reason string

// The reasons. Those from ReasonHostMismatch on come only from a [Gateway].
const (
	ReasonDomainAllowed     Reason = "domain-allowed"
	ReasonSubnetAllowed     Reason = "subnet-allowed"
	ReasonHasRules          Reason = "has-rules"
	ReasonStrict            Reason = "strict"
	ReasonRuleMatched       Reason = "rule-matched"
	ReasonNoRuleMatched     Reason = "no-rule-matched"
	ReasonPlainHTTP         Reason = "plain-http"
	ReasonAmbiguous         Reason = "ambiguous-request"
	ReasonNotAllowed        Reason = "not-allowed"
	ReasonDomainDenied      Reason = "domain-denied"
	ReasonSubnetDenied      Reason = "subnet-denied"
	ReasonRestrictedAddress Reason = "restricted-address"
	ReasonProtocol          Reason = "protocol-not-allowed"
	ReasonMalformed         Reason = "malformed"

	ReasonHostMismatch  Reason = "host-mismatch"
	ReasonCeiling       Reason = "ceiling"
	ReasonApproved      Reason = "approved"
	ReasonNotApproved   Reason = "not-approved"
	ReasonPolicyChanged Reason = "policy-changed"
	ReasonLimit         Reason = "limit"
)

// Text returns the reason as a phrase for people.
func (r Reason) Text() string {
	switch r {
	case ReasonDomainAllowed:
		return "the policy allows this host"
	case ReasonSubnetAllowed:
		return "the address is in an allowed subnet"
	case ReasonHasRules:
		return "the domain has rules"
	case ReasonStrict:
		return "the policy is strict"
	case ReasonRuleMatched:
		return "the request matches a rule"
	case ReasonNoRuleMatched:
		return "the request matches none of the domain's rules, so it passes without credentials"
	case ReasonPlainHTTP:
		return "the rule does not set plainHTTP, so the request passes without its headers"
	case ReasonAmbiguous:
		return "servers read this path, query, method or header in different ways, so no rule can be trusted to cover it"
	case ReasonNotAllowed:
		return "the policy does not allow this host and port"
	case ReasonDomainDenied:
		return "the domain is on the deny list"
	case ReasonSubnetDenied:
		return "the address is in a denied subnet"
	case ReasonRestrictedAddress:
		return "the address is not public or is the host's own, and the operator has not granted it"
	case ReasonProtocol:
		return "only TLS and HTTP are allowed here; another protocol needs an entry DOMAIN:PORT without rules"
	case ReasonMalformed:
		return "the name, handshake or request is malformed, too large, or of a kind that is not passed on"
	case ReasonHostMismatch:
		return "the Host header names another host or port than the connection"
	case ReasonCeiling:
		return "the operator does not allow this host, address or protocol, whatever the policy says"
	case ReasonApproved:
		return "a person approved the request"
	case ReasonNotApproved:
		return "the request needs approval, and did not get it"
	case ReasonPolicyChanged:
		return "a new policy no longer allows it"
	case ReasonLimit:
		return "the sandbox has too many connections or requests at once"
	}
	return string(r)
}

// Decision is a policy's answer. It never holds a header's value.
type Decision struct {
	Action Action `json:"action"`
	Reason Reason `json:"reason"`
	// Rule is the place in the policy that decided, such as
	// allow["api.example.com"][0]. It is empty if nothing in the policy applied.
	Rule string `json:"rule,omitempty"`
	// Ask is set if the action waits for a person's approval.
	Ask bool `json:"ask,omitempty"`
	// Headers names the headers that the rule sets.
	Headers []string `json:"headers,omitempty"`
}

// Allowed reports whether something may leave the gateway. It is false for the zero Decision.
func (d Decision) Allowed() bool {
	return d.Action != "" && d.Action != ActionDeny && d.Action != ActionRespond
}
