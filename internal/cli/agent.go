package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/agent"
)

const maxPrompt = 1 << 20

type agentOptions struct {
	task    agent.Task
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
	var o agentOptions
	parts := addWorkFlags(cmd)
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
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if err := o.complete(cmd, args); err != nil {
			return err
		}
		o.line = parseLine(cmd, line)
		var res *agent.Result
		err := withBackend(ctx, parts, func(s *session) (err error) {
			res, err = o.run(ctx, s)
			return err
		})
		return o.end(ctx, res, err)
	}
	return notOnServer(cmd, tasksAreLocal)
}

// complete checks the flags, and makes what needs no sandbox.
func (o *agentOptions) complete(cmd *cobra.Command, args []string) (err error) {
	for _, name := range []string{"name", "provider", "model"} {
		if cmd.Flag(name).Value.String() == "" {
			return fmt.Errorf("--%s is required", name)
		}
	}
	if err := errors.Join(checkWorkFlags(cmd), aboveZero(cmd, "max-turns", "max-tokens", "max-reply-tokens", "context-tokens"), o.answers.parse()); err != nil {
		return err
	}
	if o.task.Model, err = o.model.open(); err != nil {
		return err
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
	return o.tools.read(cmd.Context())
}

// run goes on with the task for as long as a person at the terminal answers what waits.
func (o *agentOptions) run(ctx context.Context, s *session) (res *agent.Result, err error) {
	s.allowHost()
	if o.task.Answers, err = o.answers.decide(ctx, s); err != nil {
		return nil, err
	}
	if o.task.Capabilities, err = o.tools.open(ctx, s, o.model.keyVariable); err != nil {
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

// end reports a run, which has no result if the task has not begun.
func (o *agentOptions) end(ctx context.Context, res *agent.Result, err error) error {
	if _, usage := errors.AsType[usageError](err); usage || errors.Is(err, agent.ErrInvalid) || errors.Is(err, agent.ErrNotFound) {
		return err
	}
	again := o.line.without("approve", "deny", "answer")
	if err != nil && ctx.Err() != nil {
		err = errors.New("the task was stopped")
	}
	if res == nil {
		res = &agent.Result{Name: o.line.value("name"), Status: agent.StatusUnfinished}
	}
	if err != nil {
		warn("%v", err)
	}
	if errors.Is(err, agent.ErrLimit) {
		warn("its steps are saved. To go on, give a higher --max-turns or --max-tokens")
	} else if err != nil && res.Prompt != "" && res.Status == agent.StatusUnfinished {
		warn("its steps are saved. To go on: paddock agent%s", again)
	}
	var unprinted error
	if o.json {
		unprinted = printIndented(describeTask(res, err))
	} else if res.Status != agent.StatusUnfinished {
		unprinted = printOutcome(res, o.line, "paddock agent"+again)
	}
	switch {
	case unprinted != nil:
		return failWith(exitFailed, fmt.Errorf("the result cannot be written: %w", unprinted))
	case err != nil:
		return exitFailed
	case res.Status == agent.StatusInterrupted:
		noteShown(res)
		return exitPaused
	}
	return nil
}
