package local_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

func TestGVisorSuite(t *testing.T) {
	sandboxtest.Run(t, sandboxtest.Config{Backend: localtest.GVisor(t), HiddenFIFOs: true})
}
