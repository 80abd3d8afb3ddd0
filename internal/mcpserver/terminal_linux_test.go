package mcpserver

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestLoginAndApprovalAtATerminal(t *testing.T) {
	for _, parked := range []bool{false, true} {
		s := newAuthority(t).site()
		cmd := s.command("paddock", "run", "--mcp", "mcp.json", "--ask", "bank.pay", "-e", pay)
		if parked {
			cmd = s.command("paddock", "resume", parkedID(t, s.serve(nil, "--ask", "bank.pay").execute(pay)))
		}
		var stdout bytes.Buffer
		screen, tty := testkit.Terminal(t)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, &stdout, tty
		check(t, cmd.Start())
		tty.Close()
		_, err := screen.WriteString("y\n")
		check(t, err)
		var shown string
		for lines := bufio.NewScanner(screen); lines.Scan(); shown += lines.Text() {
			if url := anyURL.FindString(lines.Text()); url != "" {
				browse(t, url, 200)
			}
		}
		check(t, cmd.Wait())
		want(t, shown, `bank.pay({"cents":1})`, "Allow this call")
		want(t, stdout.String(), "payment 1")
	}
}
