package toolbox

import (
	"context"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/script"
)

// Loan is the servers' tools for a run that is elsewhere, which applies the rules.
type Loan struct {
	// Idempotent has every function's name.
	Idempotent map[string]bool
	// Rules are the box's, and more that cover the other names of the tools that those mean.
	Rules []string
	// Labels are for [FileOf] and [Servers.Adopt].
	Labels []string
	// Call asks nobody, and cannot pause for a login.
	Call func(ctx context.Context, name string, args script.Value) (script.Value, error)
}

// Lend returns the tools of a box that has settled.
func (b *Box) Lend() Loan {
	o := b.offer()
	loan := Loan{Idempotent: map[string]bool{}, Rules: slices.Clone(b.config.Rules), Labels: b.config.Servers.labels(), Call: o.api.Call}
	ruled := func(name string) bool {
		return slices.ContainsFunc(b.config.Rules, func(rule string) bool { return approval.Match(rule, name) })
	}
	offered := o.api.Functions()
	for _, s := range o.servers {
		if s.State() == mcpclient.NeedsLogin {
			b.config.Warn("%s is not available: it needs a login, which takes a run on this machine", s.Name)
		}
		uncovered, all := map[string]bool{}, true
		for _, tool := range s.Tools() {
			known := slices.DeleteFunc(append([]string{tool.Function}, tool.Aliases...), func(name string) bool {
				_, ok := offered[name]
				return !ok
			})
			meant := slices.ContainsFunc(append(names(tool), known...), ruled)
			all = all && meant
			for _, name := range known {
				if loan.Idempotent[name] = tool.Idempotent; meant && !ruled(name) {
					uncovered[name] = true
				}
			}
		}
		if all && len(uncovered) > 1 {
			uncovered = map[string]bool{s.Global + ".*": true}
		}
		loan.Rules = append(loan.Rules, slices.Sorted(maps.Keys(uncovered))...)
	}
	return loan
}
