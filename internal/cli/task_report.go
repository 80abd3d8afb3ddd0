package cli

import (
	"cmp"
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
	Sandbox       string                `json:"sandbox,omitempty"` // on a server
	Changes       []api.Change          `json:"changes"`
	MoreChanges   int                   `json:"moreChanges,omitempty"` // on a server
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
func printOutcome(task describedTask, line commandLine, again string) error {
	var text strings.Builder
	if len(task.Interruptions) > 0 {
		fmt.Fprintf(&text, "Task %s waits for your approval of:\n", task.Name)
		for _, in := range task.Interruptions { // never cut short: they are what is being approved
			fmt.Fprintf(&text, "  %s  %s\n", in.ID, approval.Show(in.Function, in.Arguments))
			again += " --approve " + shellWord(in.ID)
		}
		fmt.Fprintf(&text, "To approve, or with --deny to refuse:\n  %s\n", again)
	} else {
		if answer := strings.TrimSpace(task.Answer); answer != "" {
			text.WriteString(answer + "\n\n")
		}
		writeChanges(&text, task, line)
	}
	_, err := os.Stdout.WriteString(approval.Inert(text.String()))
	return err
}

func writeChanges(text *strings.Builder, task describedTask, line commandLine) {
	if len(task.Changes) == 0 {
		text.WriteString("No files have changed.\n")
		return
	}
	text.WriteString("Changed files:\n")
	shown := task.Changes[:min(len(task.Changes), shownChanges)]
	_ = printChanges(text, shown, false) // it only builds text
	if more := len(task.Changes) + task.MoreChanges - len(shown); more > 0 {
		fmt.Fprintf(text, "and %d more: see --json\n", more)
	}
	place, sandbox := line.takenBy(sandboxCopyCommand()), cmp.Or(task.Sandbox, task.Name)
	fmt.Fprintf(text, "\nTo fetch one, or the whole workspace:\n  paddock sandbox cp%s %s .\n", place, shellWord(sandbox+":PATH"))
	fmt.Fprintf(text, "  paddock snapshot export%s %s %s\n", line.takenBy(snapshotExportCommand()), shellWord(cmp.Or(task.Snapshot, task.Name)), shellWord(task.Name+".tar"))
}
