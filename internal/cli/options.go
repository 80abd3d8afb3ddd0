package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	mcp              string
	ask              []string
	egress           egressOptions // of run: a resume has those that the run kept
	runID            string        // of the parked run that is being resumed
}

func (o *scriptOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.json, "json", false, "print one JSON object with the status, value, logs and calls")
	o.addRunFlags(cmd)
}

// addRunFlags adds the flags that say what a run may do.
func (o *scriptOptions) addRunFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&o.timeout, "timeout", 30*time.Second, "the limit on the whole run, not counting pauses")
	flags.DurationVar(&o.compute, "compute", 0, "the limit on time spent computing (default: the timeout)")
	flags.StringVar(&o.memory, "memory", "64MiB", "the `SIZE` of the heap")
	flags.StringVar(&o.mcp, "mcp", "", "a `FILE` of {\"mcpServers\": {...}}, each of which becomes a global")
	flags.StringArrayVar(&o.ask, "ask", nil, "make calls that match `GLOB`, such as 'store.refund*', wait for approval")
}

// limits checks the flags. It sets only what they gave, so that a resume keeps the rest.
func (o *scriptOptions) limits(cmd *cobra.Command) (limits script.Limits, err error) {
	memory, err := humanize.ParseBytes(o.memory)
	switch {
	case err != nil || memory == 0 || memory > 4<<30:
		return limits, fmt.Errorf("--memory %s: give a size such as 64MiB, above 0 and at most 4GiB", o.memory)
	case o.timeout <= 0 || o.compute < 0:
		return limits, errors.New("--timeout and --compute must be above 0")
	case slices.ContainsFunc(o.ask, func(rule string) bool { return rule == "" || strings.ContainsAny(rule, "[]{}") }):
		return limits, errors.New("--ask takes a function's name, in which only * and ? are special; repeat it for several")
	}
	if cmd.Flags().Changed("memory") {
		limits.MemoryBytes = int(memory)
	}
	if cmd.Flags().Changed("timeout") {
		limits.Timeout = o.timeout
	}
	limits.Compute = cmp.Or(o.compute, limits.Timeout)
	return limits, nil
}
