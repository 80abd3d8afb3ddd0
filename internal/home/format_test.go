package home

import (
	"fmt"
	"os"
	"testing"
)

// The files in testdata/format1 must open for ever. Package script has a continuation that resumes.
func TestAHomeOfFormat1(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PADDOCK_HOME", dir)
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	if keys, err := Keys(dir + "/keys"); err != nil || fmt.Sprintf("%s", keys) != "[the newer key of thirty-two byte the older key of thirty-two byte]" {
		t.Errorf("the keys are %q: %v", keys, err)
	}
	ids, err := ParkedIDs()
	if err != nil || len(ids) != 1 {
		t.Fatalf("the parked runs are %v: %v", ids, err)
	}
	var p Parked
	if err := parkedRecord(ids[0]).Read(&p); err != nil || p.Continuation != "token" || p.Setback != "timeout" || len(p.Logs) != 1 || p.Logs[0].Level != "warn" || p.Logs[0].Text != "low" {
		t.Errorf("the parked run is %+v: %v", p, err)
	}
}
