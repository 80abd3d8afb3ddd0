package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/mcpserver"
)

func mcpCommand() *cobra.Command {
	var o scriptOptions
	var listen string
	var work mcpSandbox
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve your MCP servers' tools to a model, as an API that it programs",
		Long: "Be an MCP server with the tools search, execute and pick_up, in front of the servers in the --mcp file.\n" +
			"With --sandbox it also offers a shell, files and interpreters in one sandbox.\n" +
			"It speaks over standard input and output, or with --listen over streamable HTTP.",
		Example: "  paddock mcp --mcp servers.json --ask 'store.refund*'\n  paddock mcp --sandbox --name work --policy policy.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.serveMCP(cmd, listen, &work) },
	}
	work.addFlags(cmd)
	o.addRunFlags(cmd)
	cmd.Flags().StringVar(&listen, "listen", "", "serve streamable HTTP at `ADDRESS`, such as 127.0.0.1:8931; any but loopback needs PADDOCK_API_KEY")
	return cmd
}

func (o *scriptOptions) serveMCP(cmd *cobra.Command, address string, work *mcpSandbox) error {
	ctx := cmd.Context()
	limits, err := o.limits(cmd)
	if err != nil {
		return err
	}
	if o.mcp == "-" {
		return errors.New("--mcp must name a file, which paddock resume reads again")
	}
	s, err := readServers(ctx, o.mcp)
	if err != nil {
		return err
	}
	rules, err := work.check(cmd, s, o.ask)
	if err != nil {
		return err
	}
	var listener *mcpserver.Listener
	if cmd.Flags().Changed("listen") {
		if listener, err = mcpserver.Listen(address, os.Getenv("PADDOCK_API_KEY")); err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
	}
	// Even with no rules, there may be parked runs to pick up.
	h, err := newHost(ctx, limits, len(o.ask) > 0 || home.Writable())
	if err != nil {
		return err
	}
	defer h.close()
	h.open(s, rules)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // before the servers are closed, which is nothing to report
	go h.tools.Report(ctx)

	serve := func(server *mcpserver.Server) (err error) {
		defer cancel()
		if listener != nil {
			warn("serving MCP at %s", listener.URL())
			err = server.ServeOn(listener)
		} else {
			err = server.ServeStdio()
		}
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	if work.wanted {
		return failWith(exitFailed, work.serve(ctx, h, serve))
	}
	return failWith(exitFailed, serve(mcpserver.New(ctx, mcpserver.AtHome(h.runner, h.tools, warn), h.tools, warn)))
}
