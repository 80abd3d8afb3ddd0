package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/textfile"
	"github.com/paddock-sandbox/paddock/script"
)

const (
	maxSource = 256 << 10
	maxInput  = 4 << 20
)

func runCommand() *cobra.Command {
	var options scriptOptions
	var source, input string
	cmd := &cobra.Command{
		Use:   "run [FILE | - | -e SOURCE]",
		Short: "Run a JavaScript or TypeScript program",
		Long: "Run the body of an async function. Its value goes to standard output and its logs to standard error.\n" +
			"The exit status is 0 if it completed, 1 if it failed, 2 for a usage error, and 3 if it paused.",
		Example: `  paddock run -e 'return 6 * 7'` + "\n" + `  paddock run report.ts --input orders.json --json`,
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVarP(&source, "eval", "e", "", "the program's `SOURCE`, in place of a file")
	cmd.Flags().StringVar(&input, "input", "", "a JSON `FILE` that becomes the program's global input")
	options.addFlags(cmd)
	options.egress.addFlags(cmd)
	// with makes the work of the command, which differs only in where the program runs.
	with := func(execute func(context.Context, script.Request) error) error {
		ctx, args := cmd.Context(), cmd.Flags().Args()
		limits, err := options.limits(cmd)
		if err != nil {
			return err
		}
		req := script.Request{Source: source, Limits: limits}
		switch inline := cmd.Flags().Changed("eval"); {
		case inline && len(args) > 0:
			return errors.New("give either a file or -e, not both")
		case !inline && input == "-" && (len(args) == 0 || args[0] == "-"):
			return errors.New("standard input cannot hold both the program and its input")
		case !inline:
			err = readProgram(ctx, &req, args)
		}
		if err == nil && input != "" {
			req.Input, err = readInput(ctx, input)
		}
		if errors.Is(err, textfile.ErrTooLarge) {
			return options.report(failure(script.CodeLimit, err))
		}
		if err != nil {
			return err
		}
		return execute(ctx, req)
	}
	cmd.RunE = func(*cobra.Command, []string) error { return with(options.execute) }
	return onServer(cmd, "eval input json timeout memory mcp ask", func(_ context.Context, r remote, _ []string) error {
		return with(func(ctx context.Context, req script.Request) error { return r.run(ctx, &options, req) })
	})
}

func (o *scriptOptions) execute(ctx context.Context, req script.Request) error {
	s, err := readServers(ctx, o.mcp)
	if err != nil {
		return err
	}
	h, err := newHost(ctx, req.Limits, o.pauses(s))
	if err != nil {
		return err
	}
	defer h.close()
	if err := h.giveFetch(ctx, o.egress, ""); err != nil {
		return err
	}
	h.open(s, o.ask)
	h.tools.Settle(ctx)
	return o.finish(ctx, h, h.tools.Run(ctx, req))
}

func readProgram(ctx context.Context, req *script.Request, args []string) error {
	errNone := errors.New("no program: give a file, - for standard input, or -e SOURCE")
	path := "-"
	if len(args) > 0 {
		path = args[0]
	} else if term.IsTerminal(int(os.Stdin.Fd())) {
		return errNone
	}
	text, err := readText(ctx, path, maxSource)
	if err == nil && len(args) == 0 && len(text) == 0 {
		return errNone
	}
	req.Source = string(text)
	if ext := filepath.Ext(path); ext == ".ts" || ext == ".mts" {
		req.Language = script.LanguageTypeScript
	}
	return err
}

func readInput(ctx context.Context, path string) (input script.Value, err error) {
	data, err := readText(ctx, path, maxInput)
	if err != nil {
		return input, fmt.Errorf("--input: %w", err)
	}
	if err := input.UnmarshalJSON(data); err != nil {
		return input, fmt.Errorf("--input: %s: %w", path, err)
	}
	return input, nil
}
