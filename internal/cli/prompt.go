package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/script"
)

// finish goes on with a paused run for as long as a person at the terminal
// answers, and then reports it.
func (o *scriptOptions) finish(ctx context.Context, h *host, res *script.Result) error {
	for res.Status == script.StatusInterrupted && !o.json {
		printLogs(res)
		res.Logs = nil
		answers := askPerson(ctx, res.Interruptions)
		if len(answers) == 0 && term.IsTerminal(int(os.Stderr.Fd())) {
			answers = h.logIn(ctx, res.Interruptions, nil)
		}
		if len(answers) == 0 {
			break
		}
		token := res.Continuation
		res = h.resume(ctx, script.ResumeRequest{Continuation: token, Answers: answers})
		// The person has no file of the pause that this resume may have left usable.
		if paused, err := h.runner.Inspect(context.WithoutCancel(ctx), token, ""); res.Error != nil && err == nil && paused.Resumed == nil {
			warn("the run can be taken up again with: echo '{\"continuation\":\"%s\"}' | paddock resume -", token)
		}
	}
	return o.report(res)
}

func listInterruptions(open []script.Interruption) string {
	lines := make([]string, len(open))
	for i, in := range open {
		lines[i] = "  " + in.ID + "  " + protocol.Shorten(approval.Show(in.Function, in.Arguments), 200)
		if login, ok := approval.AsLogin(in.Payload); ok {
			lines[i] += fmt.Sprintf("\n    needs a login to %q, while paddock resume waits: %s", login.Server, login.URL)
		}
	}
	return strings.Join(lines, "\n")
}

// askPerson returns no answers if there is no terminal, or if the person puts them all off.
func askPerson(ctx context.Context, open []script.Interruption) map[string]any {
	open = slices.DeleteFunc(slices.Clone(open), isLogin)
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil
	}
	keyboard := os.Stdin
	if !term.IsTerminal(int(keyboard.Fd())) { // it may have held the program
		var err error
		if keyboard, err = os.Open("/dev/tty"); err != nil {
			return nil
		}
		defer keyboard.Close()
	}
	answers := map[string]any{}
	for i := 0; i < len(open); {
		// The arguments are never cut short: they are what is being approved.
		fmt.Fprintf(os.Stderr, "\n%s\nAllow this call (%d of %d)? [y]es, [n]o, [l]ater: ",
			approval.Show(open[i].Function, open[i].Arguments), i+1, len(open))
		line, err := unlessCanceled(ctx, func() (string, error) { return readLine(keyboard) })
		if err != nil {
			fmt.Fprintln(os.Stderr)
			return nil
		}
		switch strings.ToLower(strings.TrimSpace(line)) {
		case "y", "yes":
			answers[open[i].ID] = true
		case "n", "no":
			answers[open[i].ID] = false
		case "l", "later":
		default:
			continue
		}
		i++
	}
	return answers
}

// readLine relies on a terminal's giving one line for each read.
func readLine(terminal *os.File) (string, error) {
	line := make([]byte, 4096)
	n, err := terminal.Read(line)
	return string(line[:n]), err
}

func isLogin(in script.Interruption) bool {
	_, ok := approval.AsLogin(in.Payload)
	return ok
}

// logIn waits for each login that answers approves, or for all if there are no
// answers. It returns the answers with those that succeeded, and no other approved.
func (h *host) logIn(ctx context.Context, open []script.Interruption, answers map[string]any) map[string]any {
	all, failed := len(answers) == 0, map[string]bool{}
	if all {
		answers = map[string]any{}
	}
	for _, in := range open {
		login, ok := approval.AsLogin(in.Payload)
		if !ok || !all && answers[in.ID] != true {
			continue
		}
		delete(answers, in.ID)
		if failed[login.Server] {
			continue
		}
		err := h.tools.LogIn(ctx, login.Server, func(url string) error {
			warn("to log in to %q, open this in a browser on this machine:\n%s", login.Server, url)
			return nil
		})
		if failed[login.Server] = err != nil; err != nil {
			warn("no login to %q: %v", login.Server, err)
			continue
		}
		answers[in.ID] = true
	}
	return answers
}
