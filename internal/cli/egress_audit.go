package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/egress"
)

const (
	// maxTrail bounds what one command adds to an audit log.
	maxTrail = 1 << 30
	// maxNamed bounds the refused hosts that a person at a terminal is told of.
	maxNamed = 5
)

// trail takes the records of a command's gateways.
type trail struct {
	mu      sync.Mutex
	file    *os.File // nil without --audit
	written int
	err     error
	refused []string
}

func openTrail(path string) (t *trail, err error) {
	if t = new(trail); path != "" {
		t.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	}
	return t, err
}

func (t *trail) write(r egress.Record) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.Action == egress.ActionDeny && len(t.refused) < maxNamed {
		if entry := fmt.Sprintf("%.100q (%s)", r.Host, r.Reason); !slices.Contains(t.refused, entry) {
			t.refused = append(t.refused, entry)
		}
	}
	if t.file == nil || t.err != nil {
		return t.err
	}
	line, err := json.Marshal(r)
	if t.written += len(line) + 1; t.written > maxTrail {
		err = fmt.Errorf("the records are larger than the limit of %d bytes", maxTrail)
	}
	if err == nil { // in one write, so that several commands can share the file
		_, err = t.file.Write(append(line, '\n'))
	}
	if err != nil {
		t.err = fmt.Errorf("--audit: %w, so the firewall was closed", err)
	}
	return t.err
}

func (t *trail) close() error {
	// A refused name looks like a fault of DNS. Other streams are the command's alone.
	if t.refused != nil && term.IsTerminal(int(os.Stderr.Fd())) {
		warn("the firewall refused %s. See: paddock policy --help", strings.Join(t.refused, ", "))
	}
	if t.file == nil {
		return nil
	}
	return cmp.Or(t.err, t.file.Close())
}
