package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	// A server keeps these flags with a task, and takes the others with each run.
	fixedFlags  = "instructions ask code-mode image memory disk cpus processes policy manifest copy env from"
	perRunFlags = "name provider model base-url model-secret max-turns max-tokens max-reply-tokens context-tokens approve deny answer json"
	// flagNote, with a flag's name, is the metadata of a task's sandbox that has its digest.
	flagNote = "paddock.agent.v1."
	// leaving is how many seconds a run that has lost its client gets to end.
	leaving = 60
)

// agent does on a server what [agentOptions.run] does here.
func (r remote) agent(cmd *cobra.Command, o *agentOptions) (task describedTask, err error) {
	ctx := cmd.Context()
	spec, m, err := o.forServer(cmd)
	if err != nil {
		return task, usageError{err}
	}
	view := newSteps(nil)
	defer view.close()
	observe := func(e api.TaskEvent) {
		if e.Type == "start" && e.Task != nil {
			task.Status, task.Prompt = agent.StatusUnfinished, cmp.Or(spec.Prompt, task.Prompt)
			if sb, err := r.Sandbox(e.Task.Sandbox).Get(ctx); err == nil {
				reportNotices(sb, false)
			}
		}
		view.showRemote(e)
	}
	now, err := r.Task(ctx, spec.Name, 0)
	if err == nil && now.Status == api.TaskRunning {
		now, err = r.Task(ctx, spec.Name, leaving)
	}
	var answers map[string]any
	if client.Is(err, api.NotFound) && spec.Prompt != "" {
		if err = r.furnish(ctx, &spec.Sandbox, m, o.work.snapshots.from); err == nil {
			now, err = r.CreateTask(ctx, spec, observe)
		}
	} else if client.Is(err, api.NotFound) {
		return task, usageError{fmt.Errorf("%w, and there is no prompt to start one", err)}
	} else if err == nil {
		if err := r.checkFixed(ctx, now, spec.Sandbox.Metadata); err != nil {
			return task, err
		}
		task.Prompt, answers = now.Prompt, o.answers.decide(spec.Name, describeRemoteTask(now).Interruptions)
	}
	for err == nil {
		if answers != nil {
			if err = r.answerTask(ctx, now, answers); err == nil {
				now, err = r.ResumeTask(ctx, now.ID, api.TaskResume{Prompt: spec.Prompt, Model: &spec.Model, Limits: spec.Limits}, observe)
			}
			if err != nil {
				break
			}
		}
		if task = describeRemoteTask(now); now.Error != nil {
			return task, now.Error
		} else if view.close(); o.json {
			return task, nil
		} else if answers = askPerson(ctx, task.Interruptions); len(answers) == 0 {
			return task, nil
		}
		task.Status, task.Interruptions = agent.StatusUnfinished, nil
	}
	if client.Is(err, api.Invalid) {
		err = usageError{err}
	}
	return task, err
}

// forServer returns what the flags alone say, and the manifest whose files are yet to be read.
func (o *agentOptions) forServer(cmd *cobra.Command) (task api.NewTask, m *sandbox.Manifest, err error) {
	w, l := o.work, o.task.Limits
	task = api.NewTask{
		Name: w.place.name, Prompt: o.task.Prompt, Instructions: o.task.Instructions, Ask: o.task.Ask, Model: o.model.forServer(),
		Limits: api.TaskLimits{Turns: l.Turns, Tokens: l.Tokens, ContextTokens: l.ContextTokens, OutputTokens: l.OutputTokens},
	}
	if o.tools.codeMode {
		task.Capabilities = []string{"shell", "filesystem", "interpreter", "code"}
	}
	var s session
	if task.Sandbox, s.config.Manifest, err = (wanted{&w.place, w.firewall.Policy, &w.manifests, &w.snapshots}).read(cmd.Context()); err != nil {
		return task, nil, err
	} else if err := w.content.apply(cmd.Context(), &s); err != nil {
		return task, nil, err
	}
	task.Sandbox.Env = s.config.Env
	content := map[string]string{"policy": string(task.Sandbox.Policy), "manifest": task.Sandbox.Metadata[manifestNote]}
	for name := range strings.FieldsSeq(fixedFlags) {
		if flag := cmd.Flag(name); flag.Changed {
			task.Sandbox.Metadata[flagNote+name] = fmt.Sprintf("%x", sha256.Sum256([]byte(cmp.Or(content[name], flag.Value.String()))))
		}
	}
	return task, s.config.Manifest, needText("the task, its instructions, rules and variables", slices.Concat([]string{task.Prompt, task.Instructions}, task.Ask, w.content.env)...)
}

// furnish adds what a new sandbox needs of this machine, and of the server.
func (r remote) furnish(ctx context.Context, spec *api.NewSandbox, m *sandbox.Manifest, from string) (err error) {
	if m != nil {
		var env map[string]string
		if spec.Manifest, env, err = portable(ctx, m); err != nil {
			return usageError{errors.New(strings.Replace(err.Error(), "--copy, or ", "", 1))} // --copy is in the manifest here
		}
		for name, value := range env {
			if _, given := spec.Env[name]; !given {
				spec.Env[name] = value
			}
		}
	}
	if from != "" {
		spec.From, err = r.snapshotID(ctx, from, true)
	}
	return err
}

// checkFixed refuses a flag that the server would ignore, such as a new rule.
func (r remote) checkFixed(ctx context.Context, task api.Task, given map[string]string) error {
	var sb api.Sandbox
	for name := range strings.FieldsSeq(fixedFlags) {
		digest, err := given[flagNote+name], error(nil)
		if digest != "" && sb.ID == "" && task.Sandbox != "" {
			sb, err = r.Sandbox(task.Sandbox).Get(ctx)
		}
		switch {
		case digest == sb.Metadata[flagNote+name] || digest == "":
		case err != nil && !client.Is(err, api.NotFound):
			return err
		case sb.ID == "":
			return usageError{fmt.Errorf("--%s cannot be checked against the task's own, as its sandbox is gone: leave it out, and the server uses that", name)}
		default:
			return usageError{fmt.Errorf("task %s was made with another --%s, which a server keeps: leave that out, or use another name", task.Name, name)}
		}
	}
	return nil
}

// answerTask gives verdicts in the inbox. An answer that has been used is passed over.
func (r remote) answerTask(ctx context.Context, task api.Task, answers map[string]any) error {
	verdicts := map[string]api.Verdict{}
	for id, answer := range encodeAnswers(answers) {
		approved, reason, valid := approval.Verdict(valueOf(answer))
		if i := slices.IndexFunc(task.Interruptions, func(in api.Interruption) bool { return in.ID == id && in.Answer == nil }); !valid {
			return usageError{fmt.Errorf(`the answer to %s must be true, false, or {"approved": bool, "reason": text}`, id)}
		} else if i < 0 && !approved && slices.ContainsFunc(task.Interruptions, func(in api.Interruption) bool {
			stands, _, _ := approval.Verdict(valueOf(in.Answer))
			return in.ID == id && stands
		}) {
			return fmt.Errorf("%s has been approved already, and is made if the task goes on", id)
		} else if i < 0 {
			warn("%s does not wait for an answer", id)
		} else {
			verdicts[task.Interruptions[i].Approval] = api.Verdict{Approved: approved, Reason: reason}
		}
	}
	for id, verdict := range verdicts {
		if _, err := r.Answer(ctx, id, verdict); err != nil {
			return err
		}
	}
	return nil
}

// describeRemoteTask leaves out the calls that have a verdict.
func describeRemoteTask(t api.Task) describedTask {
	d := describedTask{
		Name: cmp.Or(t.Name, t.ID), Status: agent.Status(t.Status), Prompt: t.Prompt, Answer: t.Answer, Sandbox: t.Sandbox,
		Interruptions: unanswered(api.Run{Interruptions: t.Interruptions}), Changes: append([]api.Change{}, t.Changes...), MoreChanges: t.MoreChanges,
	}
	if t.Usage != nil {
		d.Turns, d.Usage = t.Usage.Turns, agent.Usage{InputTokens: t.Usage.InputTokens, OutputTokens: t.Usage.OutputTokens}
	}
	if t.Error != nil {
		d.Error = t.Error.Message
	}
	return d
}

// showRemote passes over an event that is unknown, or that lacks its parts.
func (v *steps) showRemote(line api.TaskEvent) {
	e := agent.Event{Kind: agent.EventKind(line.Type), Text: line.Text, Call: (*agent.ToolCall)(line.Call)}
	switch e.Kind {
	case agent.EventText, agent.EventReply, agent.EventCompaction, agent.EventRestore:
	case agent.EventRetry:
		e.Err = errors.New(line.Text)
	case agent.EventCall:
		if line.Call == nil {
			return
		}
	case agent.EventResult:
		if line.Output == nil {
			return
		}
		e.Output = &agent.Output{Text: line.Output.Text, IsError: line.Output.IsError}
	default:
		return
	}
	v.show(e)
}
