package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/script"
)

// shownChanges is how many changed files are listed for a person.
const shownChanges = 100

// describedTask is a task as JSON.
type describedTask struct {
	Name          string                `json:"name"`
	Status        agent.Status          `json:"status"`
	Prompt        string                `json:"prompt"`
	Answer        string                `json:"answer"`
	Interruptions []script.Interruption `json:"interruptions,omitempty"`
	Snapshot      string                `json:"snapshot,omitempty"`
	Changes       []api.Change          `json:"changes"`
	Turns         int                   `json:"turns"`
	Usage         agent.Usage           `json:"usage"`
	Updated       time.Time             `json:"updated,omitzero"`
	Error         string                `json:"error,omitempty"`
}

func describeTask(res *agent.Result, err error) describedTask {
	d := describedTask{
		Name: res.Name, Status: res.Status, Prompt: res.Prompt, Answer: res.Answer, Interruptions: res.Interruptions,
		Snapshot: res.Snapshot, Changes: api.ChangesOf(res.Changes), Turns: res.Turns, Usage: res.Usage, Updated: res.Updated,
	}
	if err != nil {
		d.Error = err.Error()
	}
	return d
}

// printOutcome prints what waits with the command that answers it, or else the answer and the changes.
func printOutcome(res *agent.Result, line commandLine, again string) error {
	var text strings.Builder
	if res.Status == agent.StatusInterrupted {
		fmt.Fprintf(&text, "Task %s waits for your approval of:\n", res.Name)
		for _, in := range res.Interruptions { // never cut short: they are what is being approved
			fmt.Fprintf(&text, "  %s  %s\n", in.ID, approval.Show(in.Function, in.Arguments))
			again += " --approve " + shellWord(in.ID)
		}
		fmt.Fprintf(&text, "To approve, or with --deny to refuse:\n  %s\n", again)
	} else {
		if answer := strings.TrimSpace(res.Answer); answer != "" {
			text.WriteString(answer + "\n\n")
		}
		writeChanges(&text, res, line)
	}
	_, err := os.Stdout.WriteString(approval.Inert(text.String()))
	return err
}

func writeChanges(text *strings.Builder, res *agent.Result, line commandLine) {
	if len(res.Changes) == 0 {
		text.WriteString("No files have changed.\n")
		return
	}
	text.WriteString("Changed files:\n")
	_ = printChanges(text, api.ChangesOf(res.Changes[:min(len(res.Changes), shownChanges)]), false) // it only builds text
	if more := len(res.Changes) - shownChanges; more > 0 {
		fmt.Fprintf(text, "and %d more, which --json lists\n", more)
	}
	place := line.only("store", "backend", "guest-image", "root", "namespace", "runtime-class", "e2b-accept")
	fmt.Fprintf(text, "\nTo fetch one, or the whole workspace:\n  paddock sandbox cp%s %s:PATH .\n", place, res.Name)
	fmt.Fprintf(text, "  paddock snapshot export%s %s %s.tar\n", line.only("store"), res.Snapshot, res.Name)
}
