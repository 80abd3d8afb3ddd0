package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func taskCommand(line []string) *cobra.Command {
	cmd := &cobra.Command{Use: "task", Short: "List, show and remove the tasks of paddock agent", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error { return errors.New("give one of ls, show and rm") }
	cmd.AddCommand(taskListCommand(), taskShowCommand(line), taskRemoveCommand())
	return cmd
}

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
		return printTasks(all, *asJSON)
	})
	return onServer(cmd, "json", failing(func(ctx context.Context, r remote, _ []string) error {
		tasks, err := r.Tasks(ctx)
		if err != nil {
			return err
		}
		all := []describedTask{}
		for _, brief := range tasks {
			if task, err := r.Task(ctx, brief.ID, 0); err == nil {
				all = append(all, describeRemoteTask(task))
			} else if !client.Is(err, api.NotFound) {
				return err
			}
		}
		return printTasks(all, *asJSON)
	}))
}

func printTasks(all []describedTask, asJSON bool) error {
	if asJSON {
		return printIndented(all)
	}
	return printTable("NAME\tSTATUS\tUPDATED\tTURNS\tPROMPT", all, func(d describedTask) []string {
		updated := "-"
		if !d.Updated.IsZero() {
			updated = d.Updated.Local().Format(time.DateTime)
		}
		return []string{d.Name, string(d.Status), updated, strconv.Itoa(d.Turns), protocol.Shorten(d.Prompt, 60)}
	})
}

func taskShowCommand(line []string) *cobra.Command {
	cmd := &cobra.Command{Use: "show NAME", Short: "Show a task's state, its answer and changes, or what it waits for", Args: cobra.ExactArgs(1)}
	asJSON := cmd.Flags().Bool("json", false, "print what paddock agent --json does")
	withSteps := cmd.Flags().Bool("steps", false, "first show its conversation, on standard error")
	show := func(task describedTask) (err error) {
		if *asJSON {
			err = printIndented(task)
		} else {
			fmt.Println(approval.Inert(fmt.Sprintf("Prompt: %s\nStatus: %s\nTurns: %d, tokens: %d\n", task.Prompt,
				strings.TrimSuffix(string(task.Status)+": "+task.Error, ": "), task.Turns, task.Usage.InputTokens+task.Usage.OutputTokens)))
			err = printOutcome(task, parseLine(cmd, line), "paddock agent --name "+shellWord(task.Name)+" ITS_OTHER_FLAGS")
		}
		if err == nil {
			noteShown(task)
		}
		return err
	}
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, args []string) error {
		res, unlisted := agent.Inspect(ctx, store, args[0])
		if res == nil {
			return unlisted
		} else if *withSteps {
			replay(res.Messages)
		}
		return errors.Join(unlisted, show(describeTask(res, unlisted)))
	})
	return onServer(cmd, "json", failing(func(ctx context.Context, r remote, args []string) error {
		task, err := r.Task(ctx, args[0], 0)
		if err != nil {
			return err
		}
		return show(describeRemoteTask(task))
	}))
}

func taskRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"}, Short: "Delete tasks with the snapshots of their steps", Args: cobra.MinimumNArgs(1),
		Long: "Delete tasks: their conversations and the snapshots of their steps.\n" +
			"On a server their sandboxes go too. Here those keep their files until: paddock sandbox rm NAME",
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
	return onServer(cmd, "", each(func(ctx context.Context, r remote, name string) error {
		shownRecord(name).Remove()
		return r.DeleteTask(ctx, name)
	}))
}
