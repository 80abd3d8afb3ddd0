package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestEachEffectHappensOnce(t *testing.T) {
	out, err := exec.Command(testkit.Build(t, "examples/orders")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, line := range []string{
		"listing orders", "listing invoices", `interrupted: "Refund $150.00 for order A-3?"`, "refunding A-3",
		`completed: {"orders":3,"unpaid":["A-2"],"refundedCents":15000}`, "already been resumed",
	} {
		if strings.Count(string(out), line) != 1 {
			t.Errorf("want %q once in:\n%s", line, out)
		}
	}
}
