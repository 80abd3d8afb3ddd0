package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/script"
)

const maxPrompt = 1 << 20

type agentOptions struct {
	task    agent.Task
	work    *workOptions
	model   modelOptions
	tools   toolOptions
	answers answerOptions
	json    bool
	line    commandLine
}

// agentCommand takes the whole command line, to tell the user how to go on.
func agentCommand(line []string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent --name NAME --provider PROVIDER --model MODEL [flags] [TASK | -]",
		Short: "Have a model do a task in a sandbox",
		Long: "Have a model do a task in a sandbox. Its key, from OPENAI_API_KEY or ANTHROPIC_API_KEY, stays outside.\n" +
			"Each step is saved, so the same command goes on after any stop. Another TASK continues a completed one.\n" +
			"It exits 0 with the answer and the changed files, 3 if a call waits for approval, and 1 on a failure.",
		Example: "  paddock agent --name sales --provider anthropic --model MODEL --copy sales.csv 'Chart the sales by month.'",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("give the task as one argument, in quotes")
			}
			return nil
		},
	}
	o := agentOptions{work: new(workOptions)}
	parts := o.work.addFlags(cmd)
	o.model.addFlags(cmd)
	o.tools.addFlags(cmd)
	o.answers.addFlags(cmd)
	flags, limits := cmd.Flags(), &o.task.Limits
	flags.Lookup("name").Usage = "the `NAME` of the task and of its sandbox"
	flags.StringVar(&o.task.Instructions, "instructions", "", "add `TEXT` to the model's instructions")
	flags.StringArrayVar(&o.task.Ask, "ask", nil, "make calls that match `GLOB`, such as exec_command or 'store.refund*', wait for approval")
	flags.IntVar(&limits.Turns, "max-turns", 0, "the limit on the `NUMBER` of the model's replies (default 100)")
	flags.IntVar(&limits.Tokens, "max-tokens", 0, "the limit on the `NUMBER` of tokens in all requests and replies (default 10000000)")
	flags.IntVar(&limits.OutputTokens, "max-reply-tokens", 0, "the limit on the `NUMBER` of tokens in one reply (default: up to the provider)")
	flags.IntVar(&limits.ContextTokens, "context-tokens", 0, "summarise the conversation at this `NUMBER` of tokens (default 100000)")
	flags.BoolVar(&o.json, "json", false, "print one JSON object with the status, answer and changes")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx := cmd.Context()
		if err := o.complete(cmd, args, line); err != nil {
			return err
		} else if o.task.Model, err = o.model.open(); err != nil {
			return err
		} else if err := o.tools.read(ctx); err != nil {
			return err
		}
		var task describedTask
		err = withBackend(ctx, parts, func(s *session) error {
			res, err := o.run(ctx, s)
			if res != nil {
				task = describeTask(res, nil)
			}
			return err
		})
		return o.end(ctx, task, err, "")
	}
	return onServer(cmd, fixedFlags+" "+perRunFlags, func(ctx context.Context, r remote, args []string) error {
		if err := o.complete(cmd, args, line); err != nil {
			return err
		}
		task, err := r.agent(cmd, &o)
		return o.end(ctx, task, err, fixedFlags)
	})
}

// complete checks the flags, and reads the task.
func (o *agentOptions) complete(cmd *cobra.Command, args, line []string) error {
	o.line = parseLine(cmd, line)
	for _, name := range []string{"name", "provider", "model"} {
		if cmd.Flag(name).Value.String() == "" {
			return fmt.Errorf("--%s is required", name)
		}
	}
	if err := errors.Join(checkWorkFlags(cmd), aboveZero(cmd, "max-turns", "max-tokens", "max-reply-tokens", "context-tokens"), o.answers.parse()); err != nil {
		return err
	}
	if base := cmd.Flag("base-url"); base.Changed && base.Value.String() == "" { // the task must not go to the provider instead
		return errors.New("--base-url is empty")
	}
	if len(args) == 1 {
		if o.task.Prompt = args[0]; args[0] == "-" {
			text, err := readText(cmd.Context(), "-", maxPrompt)
			if err != nil {
				return err
			}
			o.task.Prompt = string(text)
		}
		if strings.TrimSpace(o.task.Prompt) == "" {
			return errors.New("the task is empty")
		}
	}
	return nil
}

// run goes on with the task for as long as a person at the terminal answers what waits.
func (o *agentOptions) run(ctx context.Context, s *session) (res *agent.Result, err error) {
	s.allowHost()
	var open []script.Interruption
	if o.answers.rest != nil {
		if before, err := agent.Inspect(ctx, s.config.Snapshots.Store, s.config.Name); before != nil {
			open = before.Interruptions
		} else if !errors.Is(err, agent.ErrNotFound) {
			return nil, err
		}
	}
	o.task.Answers = o.answers.decide(s.config.Name, open)
	if o.task.Capabilities, err = o.tools.open(ctx, s); err != nil {
		return nil, err
	}
	view := newSteps(s)
	defer view.close()
	o.task.Sandbox, o.task.Observe = s.config, view.show
	for {
		res, err = agent.Run(ctx, s.backend, o.task)
		if err != nil || res.Status != agent.StatusInterrupted || o.json {
			return res, err
		}
		view.close()
		if o.task.Answers = askPerson(ctx, res.Interruptions); len(o.task.Answers) == 0 {
			return res, nil
		}
	}
}

// end reports a run, whose task is empty if it has not begun. The next run does not need the kept flags.
func (o *agentOptions) end(ctx context.Context, task describedTask, err error, kept string) error {
	if _, usage := errors.AsType[usageError](err); usage || errors.Is(err, agent.ErrInvalid) || errors.Is(err, agent.ErrNotFound) {
		return err
	}
	again := "paddock agent" + o.line.without(strings.Fields("approve deny answer "+kept)...)
	if prompt := strings.TrimSpace(strings.ToValidUTF8(o.task.Prompt, "\uFFFD")); err != nil && prompt != "" && prompt != strings.TrimSpace(task.Prompt) {
		task = describedTask{} // it has the answer to an earlier prompt
	}
	if task.Name == "" {
		task.Name, task.Status, task.Changes = o.work.place.name, agent.StatusUnfinished, []api.Change{}
	}
	if err != nil {
		if ctx.Err() != nil {
			err = errors.New("the task was stopped")
		}
		task.Error = err.Error()
		warn("%v", err)
	}
	if errors.Is(err, agent.ErrLimit) || client.Is(err, api.Limit) {
		warn("its steps are saved. To go on, give a higher --max-turns or --max-tokens")
	} else if err != nil && task.Prompt != "" && task.Status == agent.StatusUnfinished {
		warn("its steps are saved. To go on: %s", again)
	}
	var unprinted error
	if o.json {
		unprinted = printIndented(task)
	} else if task.Status != agent.StatusUnfinished {
		unprinted = printOutcome(task, o.line, again)
	}
	switch {
	case unprinted != nil:
		return failWith(exitFailed, fmt.Errorf("the result cannot be written: %w", unprinted))
	case err != nil:
		return exitFailed
	case task.Status == agent.StatusInterrupted:
		noteShown(task)
		return exitPaused
	case task.Status != agent.StatusCompleted:
		return failWith(exitFailed, fmt.Errorf("the task is %s", task.Status))
	}
	return nil
}
