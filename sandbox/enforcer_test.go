package sandbox_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestNoSandboxWithoutFirewall(t *testing.T) {
	t.Parallel()
	p := newEnforcer(t, egress.Config{}, nil)
	p.dress = nil
	_, err := sandbox.Open(t.Context(), p, sandbox.Config{})
	says(t, err, "no firewall")
	<-p.last().Done()
}

func TestEnforcerRefusesOrFails(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	var given egress.Config
	p := newEnforcer(t, egress.Config{}, func(c egress.Config) error {
		switch policy := c.Policy.String(); {
		case strings.Contains(policy, "refused.test"):
			return fmt.Errorf("no such rules here: %w", errors.ErrUnsupported)
		case strings.Contains(policy, "flaky.test"), down.Load():
			return io.ErrUnexpectedEOF
		}
		given = c
		return nil
	})
	sb := localtest.OpenOn(t, p, sandbox.Config{Egress: egress.Config{Secrets: egress.Secrets{"KEY": {Value: "used value"}, "OTHER": {Value: "unused value"}}}})
	first := egresstest.Policy(t, `allow: {a.test: [{transform: [{headers: {A: "${secret:KEY}"}}]}]}`)
	if ok(t, sb.SetPolicy(first)); len(given.Secrets) != 1 || given.Secrets["KEY"].Value != "used value" {
		t.Errorf("it was given %d secrets", len(given.Secrets))
	}
	if err := sb.SetPolicy(egresstest.Policy(t, "allow: [refused.test]")); !errors.Is(err, errors.ErrUnsupported) || sb.Policy().String() != first.String() {
		t.Errorf("after a refusal: %v, %s", err, sb.Policy())
	}
	says(t, sb.SetPolicy(egresstest.Policy(t, "allow: [flaky.test]")), "deny-all")
	if closed := egress.DenyAll().String(); sb.Policy().String() != closed || given.Policy.String() != closed {
		t.Errorf("after a failure: %s here, and %s there", sb.Policy(), given.Policy)
	}
	down.Store(true)
	says(t, sb.SetPolicy(first), "deny-all")
	<-p.last().Done()
	_, err := sb.Stat(t.Context(), ".")
	says(t, err, "firewall could not be set")
}
