package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/client"
)

func describeRemote(s api.Sandbox) described {
	return described{Name: s.Name, ID: s.ID, Image: cmp.Or(s.Image, "default"), Created: s.Created, InUse: s.State == api.Running, From: s.From, state: string(s.State)}
}

// complete adds what takes further requests.
func (r remote) complete(ctx context.Context, d *described) error {
	policy, err := r.Sandbox(d.ID).Policy(ctx)
	if d.Policy = policy.Policy; err != nil {
		return err
	}
	history, err := r.Snapshots(ctx, d.ID)
	if len(history) > 0 {
		d.LastSnapshot = history[len(history)-1].ID
	}
	return err
}

func (r remote) listSandboxes(ctx context.Context, asJSON bool) error {
	list, err := r.Sandboxes(ctx)
	if err != nil {
		return err
	}
	slices.SortStableFunc(list, func(a, b api.Sandbox) int { return strings.Compare(a.Name, b.Name) })
	all := []described{}
	for _, s := range list {
		d := describeRemote(s)
		if asJSON {
			if err := r.complete(ctx, &d); client.Is(err, api.NotFound) { // it has gone meanwhile
				continue
			} else if err != nil {
				return err
			}
		}
		all = append(all, d)
	}
	return printSandboxes(all, asJSON)
}

func (r remote) inspect(ctx context.Context, ref string) error {
	s, err := r.Sandbox(ref).Get(ctx)
	if err != nil {
		return err
	}
	d := describeRemote(s)
	if err := r.complete(ctx, &d); err != nil {
		return err
	}
	return printIndented(d)
}
