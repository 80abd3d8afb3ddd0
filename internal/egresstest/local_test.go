package egresstest_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestLocal(t *testing.T) { egresstest.Run(t, localtest.Backend(t), egresstest.Options{}) }
