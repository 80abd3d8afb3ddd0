package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/api"
)

const trivial = "return 1;"

func (b *bench) script(run api.NewRun, want string) error {
	var res api.Run
	if err := b.call("POST /v1/runs", run, &res); err != nil {
		return err
	} else if string(res.Value) != want {
		return fmt.Errorf("a run gave %s %s %+v, not %s", res.Status, res.Value, res.Error, want)
	}
	return nil
}

// rate returns the runs in a second on 8 connections.
func (b *bench) rate(d time.Duration) (float64, error) {
	var runs atomic.Int64
	var all errgroup.Group
	start := time.Now()
	for range 8 {
		all.Go(func() (err error) {
			for ; err == nil && time.Since(start) < d; runs.Add(1) {
				err = b.script(api.NewRun{Source: trivial}, "1")
			}
			return err
		})
	}
	err := all.Wait()
	return float64(runs.Load()) / time.Since(start).Seconds(), err
}

func (b *bench) scripts() error {
	if _, err := b.rate(time.Second); err != nil {
		return err
	}
	var ours, theirs []float64
	for range 3 {
		rate, err := b.rate(2 * time.Second)
		if err != nil {
			return err
		}
		out, err := exec.Command("node", "bench/peer/subject.ts", fmt.Sprintf(`{"mode":"throughput","source":%q,"count":8,"seconds":2}`, trivial)).Output()
		var peer struct{ Samples [1]float64 }
		if err == nil {
			err = json.Unmarshal(out, &peer)
		}
		if err != nil {
			return fmt.Errorf("the peer: %w", err)
		}
		ours, theirs = append(ours, rate), append(theirs, peer.Samples[0])
	}
	a, p := median(ours), median(theirs)
	fmt.Printf("| trivial scripts over HTTP, 8 at once | %.0f /s | `run` in process %.0f /s | %.3g | %s |\n", a, p, a/p, verdict("3,000 /s, and 15", a >= 3000 && a/p >= 15))
	return nil
}
