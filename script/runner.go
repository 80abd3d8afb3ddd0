package script

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/paddock-sandbox/paddock/internal/pool"
)

// Config configures a [Runner]. The zero value is safe and bounded.
type Config struct {
	// Limits apply to every run that does not set its own.
	Limits Limits
	// GuestPath is the paddock-guest program. The default is the one beside the
	// executable or, without one, the executable itself.
	GuestPath string
	// MaxWorkers bounds the worker processes, and so the runs in progress. The
	// default is 256. A run that a host function starts with the context that
	// it was given may use one more for each level of nesting, up to 8.
	MaxWorkers int
	// MaxComputing bounds the runs that are not waiting for a host function or
	// a timer. The default is four for each core, and at least 8.
	MaxComputing int
	// MaxQueue bounds the runs that wait to start. Further ones fail with
	// [CodeBusy]. The default is 1,024, and a negative number allows none.
	MaxQueue int
	// IdleTimeout is how long an unused worker lives. The default is a minute.
	IdleTimeout time.Duration
	// ProcessPerRun gives each run a process of its own, started ahead of need.
	// By default runs of one [Request.Scope] take turns in a process.
	ProcessPerRun bool
	// Continuations must have keys for a run to pause.
	Continuations ContinuationConfig
}

// Language says how a source is read.
type Language int

// The languages.
const (
	// LanguageAuto reads a source as JavaScript unless it needs TypeScript. The
	// one form that is valid as both, f<T>(x), is read as TypeScript.
	LanguageAuto Language = iota
	LanguageJavaScript
	LanguageTypeScript
)

// Request is a program to run.
type Request struct {
	// Source is the body of an async function, in UTF-8.
	Source   string
	Language Language
	// Input becomes the program's global input, which is undefined for nil.
	Input     any
	Functions Functions
	// Loader serves import declarations and import(). Without one they fail.
	Loader Loader
	// Limits replace the Runner's, field by field.
	Limits Limits
	// Scope names the tenant or user on whose behalf the program runs, in at most
	// 1,024 bytes. Runs of different scopes never share a process.
	Scope string
	// Labels are the host's notes on the run, such as the rules that it is under.
	// The program never sees them. They are sealed in its continuations, and a
	// resume can add to them but not remove one. The limit is 1,000 of 4 KiB each.
	Labels []string
}

// Runner runs programs. It is safe for concurrent use.
type Runner struct {
	limits Limits
	pool   *pool.Pool
	vault  *vault // nil without keys
}

// NewRunner returns a Runner, whose first worker starts in the background.
// The caller must Close it.
func NewRunner(config Config) (*Runner, error) {
	limits, err := config.Limits.over(defaultLimits)
	if err != nil {
		return nil, newError(CodeInvalid, nil, "%v", err)
	}
	if config.MaxWorkers < 0 || config.MaxComputing < 0 || config.IdleTimeout < 0 {
		return nil, newError(CodeInvalid, nil, "Config.MaxWorkers, MaxComputing and IdleTimeout may not be negative")
	}
	vault, err := newVault(config.Continuations)
	if err != nil {
		return nil, newError(CodeInvalid, nil, "Config.Continuations: %v", err)
	}
	program, err := pool.FindProgram(config.GuestPath)
	if err != nil {
		return nil, newError(CodeInvalid, err, "Config.GuestPath: %v", err)
	}
	return &Runner{limits: limits, vault: vault, pool: pool.New(pool.Config{
		Program:      program,
		MaxWorkers:   cmp.Or(config.MaxWorkers, 256),
		MaxComputing: cmp.Or(config.MaxComputing, max(8, 4*runtime.GOMAXPROCS(0))),
		MaxQueue:     max(0, cmp.Or(config.MaxQueue, 1024)),
		IdleTimeout:  cmp.Or(config.IdleTimeout, time.Minute),
		SingleUse:    config.ProcessPerRun,
		Capacity:     int64(limits.MemoryBytes),
	})}, nil
}

// Run runs a program. The Result is never nil: if the run fails, the error is
// its Error, and it still has the logs and the calls. A pause is no error.
//
// When the run ends, the contexts of its host functions are canceled. Run does
// not wait for those that are still running.
func (r *Runner) Run(ctx context.Context, req Request) (*Result, error) {
	run := r.newRun(ctx)
	err := run.prepare(req)
	if err == nil {
		err = run.execute()
	}
	return run.conclude(err)
}

// Close fails every run in progress with [CodeCanceled], and returns when all
// worker processes have exited. It may be called more than once.
func (r *Runner) Close() error {
	r.pool.Close()
	return nil
}
