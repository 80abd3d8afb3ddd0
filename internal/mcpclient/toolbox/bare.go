package toolbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// Bare returns the tools of the servers that are ready after a brief wait. They ask
// nobody and never pause for a login: the caller must make those in ruled wait, which
// are the ones that the box's rules mean.
func (b *Box) Bare(ctx context.Context) (tools []codemode.Tool, ruled []string) {
	b.await(ctx, func(string) interest { return maybe })
	o := b.offer()
	offered := o.api.Functions()
	for _, s := range o.servers {
		for _, t := range s.Tools() {
			if _, ok := offered[t.Function]; !ok {
				continue
			}
			tool := b.guard(t)
			tool.Call = func(ctx context.Context, args script.Value) (script.Value, error) {
				result, err := t.Call(ctx, value.Raw(args))
				if errors.Is(err, mcpclient.ErrLogin) {
					err = &js.Error{Name: "Error", Message: s.Global + " needs a login"}
				}
				return script.Value(result), err
			}
			tools = append(tools, tool)
			all := slices.Concat(names(t), t.Aliases, []string{t.Function})
			if slices.ContainsFunc(b.config.Rules, func(rule string) bool {
				return slices.ContainsFunc(all, func(name string) bool { return approval.Match(rule, name) })
			}) {
				ruled = append(ruled, t.Function)
			}
		}
	}
	return tools, ruled
}

// Identity is the same for servers that [Servers.Adopt] takes for the same, and shows
// nothing of them. It is stored, so it must never change.
func (b *Box) Identity() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", b.config.Servers.identities())))
}
