package cli_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

// newSandboxShell is newShell with the home and the guest that all tests of sandboxes share.
func newSandboxShell(t *testing.T) shell {
	localtest.Backend(t)
	s, config := newShell(t), localtest.Config(t)
	s.env = []string{"PADDOCK_HOME=" + config.Dir, "PADDOCK_GUEST=" + config.GuestPath}
	return s
}
