package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/document"
)

const defaultSetupTimeout = 10 * time.Minute

// A Setup is a group of shell commands, run in order in the workspace.
type Setup struct {
	Commands []string
	Policy   egress.Policy // in place of the sandbox's, while they run
	Timeout  time.Duration // for each command

	policyJSON []byte
}

func (s Setup) equal(other Setup) bool {
	return slices.Equal(s.Commands, other.Commands) && bytes.Equal(s.policyJSON, other.policyJSON) && s.Timeout == other.Timeout
}

// setups reads a group, or a list of commands and groups. Merged manifests have several
// groups, so that the commands of one never get the policy of another.
func (p *parser) setups(n *document.Node) {
	list := []*document.Node{n}
	if n == nil || n.Kind == document.List {
		list = p.items(n)
	}
	for len(list) > 0 && p.err == nil {
		var o object
		commands := list
		if end := slices.IndexFunc(list, func(n *document.Node) bool { return n.Kind == document.Object }); end == 0 {
			o = p.object(list[0], "commands", "policy", "timeout")
			if commands = p.items(o["commands"]); len(commands) == 0 {
				p.fail(list[0], `a setup needs "commands"`)
			}
			list = list[1:]
		} else if end > 0 {
			commands, list = list[:end], list[end:]
		} else {
			list = nil
		}
		p.group(commands, o)
	}
}

func (p *parser) group(commands []*document.Node, o object) {
	s := Setup{Timeout: defaultSetupTimeout}
	for _, n := range commands {
		command := p.text(n)
		if s.Commands = append(s.Commands, command); strings.TrimSpace(command) == "" {
			p.fail(n, "the command is empty")
		}
	}
	var err error
	if n := o["timeout"]; n != nil {
		if s.Timeout, err = time.ParseDuration(p.text(n)); err != nil || s.Timeout <= 0 {
			p.fail(n, `expected a duration such as "90s" or "10m"`)
		}
	}
	if n := o["policy"]; n != nil {
		s.Policy = p.policy(n)
	}
	s.policyJSON, err = s.Policy.MarshalJSON()
	p.keep(err)
	p.setup = append(p.setup, s)
}

func (p *parser) policy(n *document.Node) egress.Policy {
	var text spreadJSON
	text.value(n)
	policy, err := egress.ParsePolicy(text.Bytes())
	if at, ok := errors.AsType[*document.Error](err); ok && at.Line <= len(text.places) {
		p.keep(text.places[at.Line-1]("%s", at.Message))
	} else if err != nil {
		p.fail(n, "%v", err)
	}
	if strings.Contains(policy.String(), `"<redacted>"`) {
		p.fail(n, "a manifest is stored in snapshots, so each header that this policy sets must use ${secret:NAME}")
	}
	return policy
}

// spreadJSON writes a part of a document as JSON with each key and value on a new
// line, so that the line of an error in it leads back to the place in the document.
type spreadJSON struct {
	bytes.Buffer
	places []func(string, ...any) error
}

func (s *spreadJSON) line(place func(string, ...any) error, text string) {
	if s.places = append(s.places, place); len(s.places) > 1 {
		s.WriteByte('\n')
	}
	s.WriteString(text)
}

func (s *spreadJSON) value(n *document.Node) {
	quote := func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted)
	}
	// The kind rules out the errors of these.
	text, _ := n.Scalar()
	items, _ := n.Items()
	members, _ := n.Members()
	switch n.Kind {
	case document.Null:
		s.line(n.Errorf, "null")
	case document.Bool:
		s.line(n.Errorf, strings.ToLower(text))
	case document.List, document.Object:
		brackets := map[document.Kind]string{document.List: "[]", document.Object: "{}"}[n.Kind]
		s.line(n.Errorf, brackets[:1])
		for i, child := range slices.Concat(items, members) {
			if i > 0 {
				s.WriteByte(',')
			}
			if n.Kind == document.Object {
				s.line(child.KeyErrorf, quote(child.Key)+":")
			}
			s.value(child)
		}
		s.WriteString(brackets[1:])
	default:
		if i, err := n.Int(math.MinInt64, math.MaxInt64); err == nil {
			s.line(n.Errorf, fmt.Sprint(i))
		} else {
			s.line(n.Errorf, quote(text))
		}
	}
}

func (m *Manifest) canonicalSetup() []sparse {
	groups := []sparse{}
	for _, s := range m.setup {
		groups = append(groups, sparse{"commands": s.Commands, "policy": json.RawMessage(s.policyJSON), "timeout": s.Timeout.String()})
	}
	return groups
}
