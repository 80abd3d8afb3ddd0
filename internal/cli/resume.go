package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/script"
)

// maxResultFile allows for a result that lists a whole ledger.
const maxResultFile = 1 << 30

type resumeOptions struct {
	scriptOptions
	approve, deny, resolve []string
	recall                 bool
}

func resumeCommand() *cobra.Command {
	var o resumeOptions
	cmd := &cobra.Command{
		Use:   "resume RESULT_FILE | RUN_ID",
		Short: "Answer a paused run, and go on with it",
		Long: "RESULT_FILE is the object that run or resume printed when it paused, or - for standard input.\n" +
			"RUN_ID names a run that paddock mcp has parked, or a request that a firewall holds: see paddock approvals.\n" +
			"The run keeps its limits, --ask rules and firewall. Without --mcp it uses the same file again.",
		Example: "  paddock resume paused.json --approve all",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return o.resume(cmd, args[0]) },
	}
	o.addFlags(cmd)
	cmd.Flags().StringArrayVar(&o.approve, "approve", nil, "approve the interruption `ID`, or all that have no other answer")
	cmd.Flags().StringArrayVar(&o.deny, "deny", nil, "deny the interruption `ID`, or all that have no other answer")
	cmd.Flags().StringArrayVar(&o.resolve, "resolve", nil, "answer an interruption with a value, as `ID=JSON`")
	cmd.Flags().BoolVar(&o.recall, "recall", false, "if the run has been resumed already, print that resume's result again")
	return onServer(cmd, "json timeout memory mcp ask approve deny resolve recall", func(ctx context.Context, r remote, args []string) error {
		limits, err := o.limits(cmd)
		if err != nil {
			return err
		}
		return r.resume(ctx, &o, args[0], limits)
	})
}

func readContinuation(ctx context.Context, path string) (string, error) {
	data, err := readText(ctx, path, maxResultFile)
	if err != nil {
		return "", err
	}
	var saved struct{ Status, Continuation string }
	if err := json.Unmarshal(data, &saved); err != nil {
		return "", fmt.Errorf("%s is not what 'paddock run --json' prints: %w", path, err)
	}
	if saved.Continuation == "" && saved.Status != string(script.StatusInterrupted) {
		return "", fmt.Errorf("%s has no continuation: its status is %q", path, saved.Status)
	}
	return saved.Continuation, nil
}

// resume trusts nothing in the file but the continuation.
func (o *resumeOptions) resume(cmd *cobra.Command, path string) error {
	ctx := cmd.Context()
	limits, err := o.limits(cmd)
	if err != nil {
		return err
	}
	var token string
	if !home.IsRunID(path) {
		if token, err = readContinuation(ctx, path); err != nil {
			return err
		} else if strings.HasPrefix(token, handlePrefix) {
			return errors.New("that run waits on a server: give --server, or set PADDOCK_URL")
		}
	} else if held, err := home.LoadHeld(path); err == nil {
		return o.answerHeld(ctx, held)
	}
	h, err := newHost(ctx, limits, true)
	if err != nil {
		return err
	}
	defer h.close()
	if home.IsRunID(path) {
		if h.parked, err = home.LoadParked(ctx, h.runner, path); err != nil {
			return o.report(failure(script.CodeContinuation, err))
		}
		token, o.runID = h.parked.Continuation, path
	}
	paused, err := h.runner.Inspect(ctx, token, "")
	switch {
	case err != nil:
		return o.report(failure(script.CodeContinuation, err))
	case paused.Resumed != nil && o.recall:
		return o.report(paused.Resumed)
	case paused.Resumed != nil:
		return o.report(usedUp(paused.Resumed.Status))
	}
	s, err := readServers(ctx, cmp.Or(o.mcp, toolbox.FileOf(paused.Labels)))
	if err != nil {
		return err
	}
	if err := s.Adopt(paused.Labels); err != nil {
		return o.report(failure(script.CodeContinuation, err))
	}
	if err := h.restoreFetch(ctx, paused.Labels); err != nil {
		return o.report(failure(script.CodeContinuation, err))
	}
	// Unlike a file, an id leads to the latest pause, which the person may not have seen.
	answers, err := o.decide(ctx, paused.Interruptions, h.parked != nil, slices.ContainsFunc(paused.Interruptions, isLogin))
	if err != nil {
		return err
	}
	// The resume waits for the servers that it needs. New rules and logins need all.
	if h.open(s, o.ask); len(o.ask) > 0 || slices.ContainsFunc(paused.Interruptions, isLogin) {
		h.tools.Settle(ctx)
	}
	if answers = h.logIn(ctx, paused.Interruptions, answers); len(answers) == 0 {
		return o.report(failure(script.CodeContinuation, errors.New("the run still waits for a login")))
	}
	return o.finish(ctx, h, h.resume(ctx, script.ResumeRequest{Continuation: token, Answers: answers, Limits: limits}))
}

// rename lets one id stand for another in --approve and --deny.
func (o *resumeOptions) rename(from, to string) {
	for _, ids := range [][]string{o.approve, o.deny} {
		for i, id := range ids {
			if id == from && from != "" {
				ids[i] = to
			}
		}
	}
}

// decide takes the answers from the flags, or else from a person. If the person may not
// have seen what is open, it says what the flags have answered.
func (o *resumeOptions) decide(ctx context.Context, open []script.Interruption, unseen, optional bool) (map[string]any, error) {
	answers, err := o.answers(open)
	if err != nil {
		return nil, err
	}
	for _, in := range open {
		if answer, ok := answers[in.ID]; ok && unseen {
			warn("answering %v to %s", answer, approval.Show(in.Function, in.Arguments))
		}
	}
	if len(answers) == 0 && !o.json {
		answers = askPerson(ctx, open)
	}
	if len(answers) == 0 && !optional {
		return nil, fmt.Errorf("give --approve, --deny or --resolve for one of:\n%s", listInterruptions(open))
	}
	return answers, nil
}

func usedUp(then script.Status) *script.Result {
	return failure(script.CodeContinuation, fmt.Errorf("the continuation cannot be used: %w, and the run then %s (--recall prints that result)",
		script.ErrAlreadyResumed, strings.Replace(string(then), "interrupted", "paused again", 1)))
}

func (o *resumeOptions) answers(open []script.Interruption) (map[string]any, error) {
	answers := map[string]any{}
	set := func(id string, answer any) error {
		if _, twice := answers[id]; twice {
			return fmt.Errorf("%s is answered twice", id)
		}
		i := slices.IndexFunc(open, func(in script.Interruption) bool { return in.ID == id })
		if v, resolved := answer.(script.Value); i >= 0 && resolved && approval.IsRequest(open[i].Payload) {
			if _, _, valid := approval.Verdict(v); !valid {
				return fmt.Errorf(`%s is an approval: answer true, false or {"approved": false, "reason": "..."}`, id)
			}
		} else if i < 0 && (id != "all" || resolved) {
			return fmt.Errorf("there is no interruption %q. These are open:\n%s", id, listInterruptions(open))
		}
		answers[id] = answer
		return nil
	}
	var errs []error
	for _, id := range slices.Compact(slices.Sorted(slices.Values(o.approve))) {
		errs = append(errs, set(id, true))
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(o.deny))) {
		errs = append(errs, set(id, false))
	}
	for _, pair := range o.resolve {
		id, text, _ := strings.Cut(pair, "=")
		var v script.Value
		if err := v.UnmarshalJSON([]byte(text)); err != nil {
			return nil, fmt.Errorf("--resolve %s: give ID=JSON: %w", id, err)
		}
		errs = append(errs, set(id, v))
	}
	for _, in := range open {
		if _, answered := answers[in.ID]; !answered && in.Answer != nil {
			warn("an earlier resume has acted on the answer %s to %s", in.Answer, approval.Show(in.Function, in.Arguments))
			answers[in.ID] = *in.Answer
		}
	}
	if rest, ok := answers["all"]; ok {
		delete(answers, "all")
		for _, in := range open {
			if _, answered := answers[in.ID]; !answered {
				answers[in.ID] = rest
			}
		}
	}
	return answers, errors.Join(errs...)
}
