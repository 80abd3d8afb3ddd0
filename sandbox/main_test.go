package sandbox_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }
