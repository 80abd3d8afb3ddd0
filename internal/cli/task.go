package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func taskCommand(line []string) *cobra.Command {
	cmd := &cobra.Command{Use: "task", Short: "List, show and remove the tasks of paddock agent", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error { return errors.New("give one of ls, show and rm") }
	for _, sub := range []*cobra.Command{taskListCommand(), taskShowCommand(line), taskRemoveCommand()} {
		cmd.AddCommand(notOnServer(sub, tasksAreLocal))
	}
	return cmd
}

const tasksAreLocal = "unset PADDOCK_URL to work here, or use the server's REST API"

func taskListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List the tasks", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON array of what show --json prints")
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, _ []string) error {
		names, err := agent.List(ctx, store)
		if err != nil {
			return err
		}
		all := []describedTask{}
		for _, name := range names {
			res, err := agent.Inspect(ctx, store, name)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			} else if errors.Is(err, agent.ErrNotFound) { // it has just been removed
				continue
			} else if res == nil {
				res = &agent.Result{Name: name, Status: "unreadable"}
			}
			all = append(all, describeTask(res, err))
		}
		if *asJSON {
			return printIndented(all)
		}
		return printTable("NAME\tSTATUS\tUPDATED\tTURNS\tPROMPT", all, func(d describedTask) []string {
			if d.Updated.IsZero() {
				return []string{d.Name, string(d.Status), "-", "-", "-"}
			}
			return []string{d.Name, string(d.Status), d.Updated.Local().Format(time.DateTime), strconv.Itoa(d.Turns), protocol.Shorten(d.Prompt, 60)}
		})
	})
	return cmd
}

func taskShowCommand(line []string) *cobra.Command {
	cmd := &cobra.Command{Use: "show NAME", Short: "Show a task's state, its answer and changes, or what it waits for", Args: cobra.ExactArgs(1)}
	asJSON := cmd.Flags().Bool("json", false, "print what paddock agent --json does")
	withSteps := cmd.Flags().Bool("steps", false, "first show its conversation, on standard error")
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, args []string) error {
		res, unlisted := agent.Inspect(ctx, store, args[0])
		if res == nil {
			return unlisted
		}
		if *withSteps {
			replay(res.Messages)
		}
		var err error
		if *asJSON {
			err = printIndented(describeTask(res, unlisted))
		} else {
			fmt.Println(approval.Inert(fmt.Sprintf("Prompt: %s\nStatus: %s at %s, after %d turns and %d tokens\n", res.Prompt, res.Status,
				res.Updated.Local().Format(time.DateTime), res.Turns, res.Usage.InputTokens+res.Usage.OutputTokens)))
			err = printOutcome(res, parseLine(cmd, line), "paddock agent --name "+res.Name+" ITS_OTHER_FLAGS")
		}
		if err == nil {
			noteShown(res)
		}
		return errors.Join(unlisted, err)
	})
	return cmd
}

func taskRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"}, Short: "Delete tasks with the snapshots of their steps", Args: cobra.MinimumNArgs(1),
		Long: "Delete tasks: their conversations and the snapshots of their steps.\n" +
			"Their sandboxes keep their files until: paddock sandbox rm NAME",
	}
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, names []string) (err error) {
		for _, name := range names {
			failure := agent.Remove(ctx, store, name)
			if err = errors.Join(err, failure); failure == nil {
				shownRecord(name).Remove()
			}
		}
		return err
	})
	return cmd
}
