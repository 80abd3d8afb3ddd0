package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/script"
)

// job is what a subject process is asked to measure.
type job struct {
	Mode    string  `json:"mode"`
	Source  string  `json:"source"`
	Count   int     `json:"count"`
	Seconds float64 `json:"seconds"`
}

// answer is the one line that a subject prints.
type answer struct {
	Samples []float64       `json:"samples"`
	Value   json.RawMessage `json:"value,omitempty"`
}

type row struct {
	ID     int     `json:"id"`
	Name   string  `json:"name"`
	Email  string  `json:"email"`
	Active bool    `json:"active"`
	Score  float64 `json:"score"`
}

// subject is Paddock under measurement. peer/subject.ts is its twin.
type subject struct {
	job
	runner    *script.Runner
	functions script.Functions
}

func hostFunctions(j job) script.Functions {
	rows := make([]row, 1000)
	for i := range rows {
		rows[i] = row{i, fmt.Sprint("user ", i), fmt.Sprintf("user%d@example.com", i), i%3 == 0, float64(i) * 1.5}
	}
	var held atomic.Int64
	return script.Functions{
		"tools.inc":  script.Func(func(n int) int { return n + 1 }),
		"tools.rows": script.Func(func() []row { return rows }),
		"tools.approve": script.Func(func(ctx context.Context, n int) (int, error) {
			if call, _ := script.CallFrom(ctx); len(call.Answers) == 0 {
				return 0, script.Interrupt("approve?")
			}
			return n, nil
		}),
		"tools.hold": script.Func(func(ctx context.Context) {
			if int(held.Add(1)) == j.Count {
				fmt.Println("{}")
				_, _ = io.Copy(io.Discard, os.Stdin) // the driver measures, then closes standard input
				os.Exit(0)
			}
			<-ctx.Done()
		}),
	}
}

func beSubject(arg string) (err error) {
	var s subject
	if err := json.Unmarshal([]byte(arg), &s.job); err != nil {
		return err
	}
	s.functions = hostFunctions(s.job)
	config := script.Config{
		Limits:        script.Limits{Calls: 20_000},
		Continuations: script.ContinuationConfig{Keys: [][]byte{bytes.Repeat([]byte{'k'}, 32)}},
	}
	began := time.Now()
	if s.runner, err = script.NewRunner(config); err != nil {
		return err
	}
	defer s.runner.Close()

	var a answer
	switch s.Mode {
	case "first":
		err = s.once()
		a.Samples = []float64{milliseconds(time.Since(began))}
	case "latency":
		a.Samples, err = s.warm(s.once)
	case "pause":
		a.Samples, err = s.warm(func() error { _, err := s.run(); return err })
	case "resume", "token":
		var paused *script.Result
		if paused, err = s.run(); err == nil && s.Mode == "resume" {
			a.Samples, err = s.warm(func() error { _, err := s.resume(paused); return err })
		} else {
			a.Samples = []float64{float64(len(paused.Continuation))}
		}
	case "throughput", "hold":
		if _, err = s.together(); err == nil {
			a.Samples, err = s.together()
		}
	default:
		err = fmt.Errorf("no mode %q", s.Mode)
	}
	if err != nil {
		return err
	}
	res, err := s.run()
	if res.Status == script.StatusInterrupted {
		res, err = s.resume(res)
	}
	if err != nil {
		return err
	}
	a.Value = []byte(res.Value.String())
	return json.NewEncoder(os.Stdout).Encode(a)
}

func (s *subject) run() (*script.Result, error) {
	return s.runner.Run(context.Background(), script.Request{Source: s.Source, Functions: s.functions})
}

func (s *subject) resume(paused *script.Result) (*script.Result, error) {
	return s.runner.Resume(context.Background(), script.ResumeRequest{
		Continuation: paused.Continuation, Answers: map[string]any{paused.Interruptions[0].ID: true}, Functions: s.functions,
	})
}

func (s *subject) warm(step func() error) ([]float64, error) {
	if _, err := s.repeat(step); err != nil {
		return nil, err
	}
	return s.repeat(step)
}

func (s *subject) once() error {
	res, err := s.run()
	if err != nil {
		return err
	}
	var value any
	return res.Decode(&value)
}

// repeat calls step until the time is up, and returns how long each call took.
func (s *subject) repeat(step func() error) (samples []float64, err error) {
	for began := time.Now(); len(samples) < 3 || time.Since(began).Seconds() < s.Seconds; {
		start := time.Now()
		if err := step(); err != nil {
			return nil, err
		}
		samples = append(samples, milliseconds(time.Since(start)))
	}
	return samples, nil
}

// together returns the runs a second of Count lanes.
func (s *subject) together() ([]float64, error) {
	began := time.Now()
	var runs atomic.Int64
	errs := make(chan error)
	for range s.Count {
		go func() {
			samples, err := s.repeat(s.once)
			runs.Add(int64(len(samples)))
			errs <- err
		}()
	}
	var err error
	for range s.Count {
		err = errors.Join(err, <-errs)
	}
	return []float64{float64(runs.Load()) / time.Since(began).Seconds()}, err
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
