package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/proctest"
)

// approval pauses a script, and lets it go on from the inbox.
func (b *bench) approval() error {
	var run api.Run
	err := b.call("POST /v1/runs", api.NewRun{Tools: "demo", Source: "await shop.sendEmail({to: 'a@example.com', subject: 's', body: 'b'}); return 2"}, &run)
	if err != nil || len(run.Interruptions) != 1 {
		return fmt.Errorf("a run did not pause: %+v: %w", run, err)
	}
	var answered api.Answered
	if err = b.call("POST /v1/approvals/"+run.Interruptions[0].Approval, api.Verdict{Approved: true}, &answered); err == nil && string(answered.Run.Value) != "2" {
		err = fmt.Errorf("an approved run gave %+v", answered.Run)
	}
	return err
}

// life takes a sandbox through most of its routes, and leaves its fork to expire.
func (b *bench) life() error {
	var sb api.Sandbox
	if err := b.call("POST /v1/sandboxes", api.NewSandbox{OnExpiry: api.ExpiryDelete}, &sb); err != nil {
		return err
	}
	for _, step := range []struct {
		method, path string
		body         any
	}{
		{"PUT", "/files?path=data", make([]byte, 256<<10)},
		{"POST", "/commands?stream=true", api.Command{Shell: "seq 50000 | tee numbers; getent hosts refused.example"}},
		{"POST", "/processes", api.Command{Shell: "sleep 600"}},
		{"POST", "/cells", api.Cell{Code: "sum(range(1000))"}},
		{"PUT", "/policy", api.NewPolicy{Policy: api.JSON(`{"allow":["example.com"]}`)}},
		{"POST", "/pause", nil},
		{"GET", "/files?path=numbers", nil},
		{"GET", "/changes", nil},
		{"POST", "/fork", api.Fork{TimeoutSeconds: 1}},
		{"DELETE", "", nil},
	} {
		if err := b.call(step.method+" /v1/sandboxes/"+sb.ID+step.path, step.body, nil); err != nil {
			return err
		}
	}
	return b.call("GET /v1/audit?subject="+sb.ID, nil, nil)
}

func (b *bench) residentMiB() float64 {
	kib, _ := strconv.Atoi(proctest.Field(b.server.Process.Pid, "status", "RssAnon"))
	return float64(kib) / 1024
}

// mixed ends at the first answer that is not a success.
func (b *bench) mixed() error {
	timed, cancel := context.WithTimeout(ctx, *duration)
	defer cancel()
	all, running := errgroup.WithContext(timed)
	var scripts, approvals, lives atomic.Int64
	repeat := func(count *atomic.Int64, every time.Duration, work func() error) {
		all.Go(func() (err error) {
			for tick := time.Tick(every); err == nil && running.Err() == nil; <-tick {
				err = work()
				count.Add(1)
			}
			return err
		})
	}
	for range 2 {
		repeat(&scripts, 5*time.Millisecond, func() error {
			return b.script(api.NewRun{Source: "const n: number = input + 1; return n", Input: api.JSON("1")}, "2")
		})
		repeat(&lives, time.Second, b.life)
	}
	repeat(&approvals, 100*time.Millisecond, b.approval)
	var memory []float64
	repeat(new(atomic.Int64), *duration/600, func() error {
		memory = append(memory, b.residentMiB())
		return nil
	})
	if err := all.Wait(); err != nil {
		return err
	}
	fifth := len(memory) / 5
	early, late := median(memory[fifth:2*fifth]), median(memory[4*fifth:])
	fmt.Printf("| the server's memory in the last fifth of %v: %d scripts, %d approvals and %d sandboxes, each forked, with no error | %.1f MiB | in the second fifth %.1f MiB | %.3g | %s |\n",
		*duration, scripts.Load(), approvals.Load(), lives.Load(), late, early, late/early, verdict("at most 1.05", late/early <= 1.05))
	return nil
}
