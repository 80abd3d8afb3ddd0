package sqlstore

import (
	"testing"
	"time"
)

func TestSweepsOnceAMinute(t *testing.T) {
	var l Logs
	start := time.Now()
	for second := range 200 {
		if got, want := l.sweepDue(start.Add(time.Duration(second)*time.Second)), second%60 == 0; got != want {
			t.Errorf("at %ds: due = %v", second, got)
		}
	}
}
