package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/script"
)

// waitingRun is an element of what approvals --json prints.
type waitingRun struct {
	RunID         string                `json:"runId"`
	Expires       time.Time             `json:"expires"`
	Interruptions []script.Interruption `json:"interruptions"`
}

func approvalsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "List the calls and requests that wait for your approval",
		Long:  "List the runs that paddock mcp has parked and the requests that firewalls hold, the first to expire first.\nAnswer one with: paddock resume RUN_ID",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array of {runId, expires, interruptions}")
	show := func(runs []waitingRun, err error) error {
		slices.SortFunc(runs, func(a, b waitingRun) int { return a.Expires.Compare(b.Expires) })
		var out []byte
		if err == nil && asJSON {
			out, err = json.Marshal(runs)
		} else {
			out = []byte(describeWaiting(runs))
		}
		if err == nil {
			_, err = fmt.Fprintln(os.Stdout, approval.Inert(string(out)))
		}
		if err != nil {
			warn("%v", err)
			return exitFailed
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return show(waitingRuns(cmd.Context())) }
	return onServer(cmd, "json", func(ctx context.Context, r remote, _ []string) error { return show(r.waiting(ctx)) })
}

func waitingRuns(ctx context.Context) ([]waitingRun, error) {
	runs := []waitingRun{}
	held, err := home.AllHeld()
	if err != nil {
		return nil, err
	}
	for _, h := range held {
		runs = append(runs, waitingRun{h.ID, h.Expires, []script.Interruption{h.Interruption}})
	}
	ids, err := home.ParkedIDs()
	if err != nil || len(ids) == 0 {
		return runs, err
	}
	h, err := newHost(ctx, script.Limits{}, true)
	if err != nil {
		return nil, err
	}
	defer h.close()
	for _, id := range ids {
		switch p, err := home.LoadParked(ctx, h.runner, id); {
		case err != nil:
			warn("%v", err)
		case p.State.Resumed == nil:
			runs = append(runs, waitingRun{id, p.State.Expires, p.State.Interruptions})
		}
	}
	return runs, nil
}

// describeWaiting never cuts arguments short: they are what is being approved.
func describeWaiting(runs []waitingRun) string {
	if len(runs) == 0 {
		return "No run is waiting."
	}
	var text strings.Builder
	for _, run := range runs {
		fmt.Fprintf(&text, "run %s waits until %s:\n", run.RunID, run.Expires.Local().Format(time.DateTime))
		for _, in := range run.Interruptions {
			fmt.Fprintf(&text, "  %s  %s\n", in.ID, approval.Show(in.Function, in.Arguments))
			if in.Answer != nil {
				fmt.Fprintf(&text, "    was answered %s by a resume that has not finished\n", in.Answer)
			} else if login, ok := approval.AsLogin(in.Payload); ok {
				fmt.Fprintf(&text, "    needs a login to %q\n", login.Server)
			}
		}
	}
	return text.String() + "Answer with: paddock resume RUN_ID [--approve ID|all] [--deny ID|all]"
}
