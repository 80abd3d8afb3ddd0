package cli_test

import (
	"bufio"
	"bytes"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// atTerminal types each key after a prompt, and returns what the screen showed as stderr.
func (s shell) atTerminal(keys []string, args ...string) ending {
	screen, tty := testkit.Terminal(s.t)
	var stdout bytes.Buffer
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, &stdout, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	tty.Close()
	var shown string
	for reader := bufio.NewReader(screen); ; {
		text, err := reader.ReadString(' ')
		if shown += text; err != nil {
			break
		}
		if strings.HasSuffix(text, "[l]ater: ") {
			keys = append(keys, "\x04") // end of input, for a prompt too many
			if _, err := screen.WriteString(keys[0]); err != nil {
				s.t.Error(err)
			}
			keys = keys[1:]
		}
	}
	_ = cmd.Wait()
	return ending{stdout.String(), shown, cmd.ProcessState.ExitCode()}
}

func TestTerminalAsks(t *testing.T) {
	s := withStore(t)
	e := s.atTerminal([]string{"\n", "y\n", "n\n", "later\n", "\x03"}, "run", "--mcp", "mcp.json", "--ask", "store.refund", "-e",
		strings.Replace(threeRefunds, "'b'", `'b\x1b[2J\u202e'`, 1))
	if e.status != 3 || !strings.Contains(e.stderr, `store.refund({"id":"b\u001b[2J\u202e"})`) || strings.Contains(e.stderr, "\x1b") {
		t.Errorf("got %+v", e)
	}
	s.wantEffects("a")
	e = s.atTerminal([]string{"YES\n"}, "resume", s.write("1.json", e.stdout))
	if e.status != 0 || !strings.Contains(e.stderr, `store.refund({"id":"c"})`) || !strings.Contains(e.stdout, "DeniedError") {
		t.Errorf("got %+v", e)
	}
	s.wantEffects("a c")
}
