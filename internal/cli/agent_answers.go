package cli

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/script"
)

// answerOptions reply to what a task waits for.
type answerOptions struct {
	approve, deny, values []string

	// Set by parse.
	byID map[string]any
	rest any // for "all"
}

func (o *answerOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&o.approve, "approve", nil, "approve the waiting call `ID`, or all that you have been shown")
	flags.StringArrayVar(&o.deny, "deny", nil, "deny the waiting call `ID`, or all that have no other answer")
	flags.StringArrayVar(&o.values, "answer", nil, "answer a waiting call with a value, as `ID=JSON`, such as {\"approved\": false, \"reason\": \"...\"}")
}

func (o *answerOptions) parse() (err error) {
	o.byID = map[string]any{}
	set := func(id string, answer any) {
		if _, twice := o.byID[id]; twice {
			err = fmt.Errorf("%s is answered twice", id)
		}
		o.byID[id] = answer
	}
	for answer, ids := range map[bool][]string{true: o.approve, false: o.deny} {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			set(id, answer)
		}
	}
	for _, pair := range o.values {
		id, text, _ := strings.Cut(pair, "=")
		var v script.Value
		if err := v.UnmarshalJSON([]byte(text)); err != nil || id == "all" {
			return fmt.Errorf("--answer %s: give one call's ID=JSON", id)
		}
		set(id, v)
	}
	o.rest = o.byID["all"]
	delete(o.byID, "all")
	return err
}

// decide turns "all" into the ids that wait now, so that it never covers a later call. It
// approves only what has been printed: a run may have been killed before it got so far.
func (o *answerOptions) decide(task string, open []script.Interruption) map[string]any {
	if o.rest == nil {
		return o.byID
	} else if len(open) == 0 {
		warn("no call waits, so \"all\" answers nothing")
	}
	var shown []string
	_ = shownRecord(task).Read(&shown) // without it, nothing has been
	for _, in := range open {
		switch _, answered := o.byID[in.ID]; {
		case answered:
		case o.rest == true && !slices.Contains(shown, in.ID):
			warn("%s is not approved, as it has not been shown to you yet", in.ID)
		default:
			warn("answering %v to %s", o.rest, approval.Show(in.Function, in.Arguments))
			o.byID[in.ID] = o.rest
		}
	}
	return o.byID
}

// shownRecord has the ids of a task's calls that were last printed.
func shownRecord(task string) home.Record {
	return home.Record("shown/" + hex.EncodeToString([]byte(task)))
}

// noteShown comes after a task's waiting calls have been printed in full.
func noteShown(task describedTask) {
	var ids []string
	for _, in := range task.Interruptions {
		ids = append(ids, in.ID)
	}
	if len(ids) == 0 {
		return
	}
	if err := shownRecord(task.Name).Write(ids); err != nil {
		warn("--approve will need the calls' ids: %v", err)
	}
}
