package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/script"
)

// scriptOptions are the flags of every command that runs a script.
type scriptOptions struct {
	json             bool
	timeout, compute time.Duration
	memory           string
}

func (o *scriptOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&o.json, "json", false, "print one JSON object with the status, value, logs and calls")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Second, "the limit on the whole run")
	flags.DurationVar(&o.compute, "compute", 0, "the limit on time spent computing (default: the timeout)")
	flags.StringVar(&o.memory, "memory", "64MiB", "the `SIZE` of the heap")
}

func (o *scriptOptions) config() (script.Config, error) {
	memory, err := humanize.ParseBytes(o.memory)
	if err != nil || memory == 0 || memory > 4<<30 {
		return script.Config{}, fmt.Errorf("--memory %s: give a size such as 64MiB, above 0 and at most 4GiB", o.memory)
	}
	if o.timeout <= 0 || o.compute < 0 {
		return script.Config{}, fmt.Errorf("--timeout and --compute must be above 0")
	}
	return script.Config{
		GuestPath: os.Getenv("PADDOCK_GUEST"),
		Limits:    script.Limits{Timeout: o.timeout, Compute: cmp.Or(o.compute, o.timeout), MemoryBytes: int(memory)},
	}, nil
}

func (o *scriptOptions) execute(ctx context.Context, req script.Request) error {
	config, err := o.config()
	if err != nil {
		return err
	}
	runner, err := script.NewRunner(config)
	if err != nil {
		return err
	}
	defer runner.Close()
	res, _ := runner.Run(ctx, req) // the result holds the error
	return o.report(res)
}
