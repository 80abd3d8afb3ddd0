package agent_test

import (
	"os"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// inChild, if set, takes the place of the tests in a copy of the test binary.
var inChild func()

func TestMain(m *testing.M) {
	if os.Getenv("PADDOCK_TEST_HARNESS") != "" {
		inChild()
		return
	}
	testkit.Main(m)
}
