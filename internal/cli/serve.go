package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/server"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve the REST API, E2B's API, MCP and the console", Args: cobra.NoArgs,
		Long: "Serve the REST API, E2B's API, MCP and the console.\n\nThe first start makes a key and shows it, unless PADDOCK_API_KEY gives one.",
	}
	var o serveOptions
	o.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := o.config(cmd.Context())
		if err != nil {
			return err
		}
		return failWith(exitFailed, o.serve(cmd.Context(), c))
	}
	return cmd
}

// shortKey is the length below which a key that someone chose is fit only for loopback.
const shortKey = 24

func (o *serveOptions) serve(ctx context.Context, c server.Config) (err error) {
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return err
	}
	defer listener.Close() //nolint:errcheck // Serve has closed it, unless the start failed.
	at := listener.Addr().(*net.TCPAddr)
	scheme := "http"
	if o.certificate != "" {
		pair, err := tls.LoadX509KeyPair(o.certificate, o.privateKey)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		scheme, listener = "https", tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}})
	}
	if !at.IP.IsLoopback() {
		if c.FirstKey != "" && len(c.FirstKey) < shortKey {
			return fmt.Errorf("PADDOCK_API_KEY needs at least %d characters on an address other than loopback", shortKey)
		} else if scheme == "http" {
			c.Logger.Warn("keys cross the network in the clear, unless a proxy in front ends TLS: see --tls-cert")
		}
	}
	if o.replica != "" {
		if c.Replica.Listener, err = net.Listen("tcp", o.replica); err != nil {
			return fmt.Errorf("--replica: %w", err)
		}
		defer c.Replica.Listener.Close() //nolint:errcheck // As above.
	}
	c.Replica.Logger, c.Replica.Expelled = c.Logger, func() {
		c.Logger.Error("another server took this one for dead, and now has its sandboxes")
		os.Exit(int(exitFailed))
	}
	if c.PortsURL == "" {
		c.PortsURL = scheme + "://localhost:" + strconv.Itoa(at.Port)
	}
	dir, err := home.Dir()
	if err == nil {
		c.Dir, err = filepath.Abs(filepath.Join(dir, "server"))
	}
	if err != nil {
		return err
	}
	if backend, failure := o.backend.open(c.Dir); failure != nil && o.backend.kind != onLocal {
		return failure
	} else if failure != nil {
		c.Logger.Warn("this server can run scripts, and no sandboxes", "error", failure)
		c.Backend = noBackend{failure}
	} else {
		defer func() { err = errors.Join(err, backend.Close()) }()
		c.Backend = backend
	}
	s, err := server.Open(ctx, c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	url, link := scheme+"://"+at.String(), ""
	if s.NewKey != "" && c.FirstKey == "" {
		fmt.Printf("The first key is %s\nIt is shown only now. If you lose it, --reset-first-key makes another.\n\n", s.NewKey)
		link = "#key=" + s.NewKey
	}
	fmt.Printf("Paddock is serving at %s\n  Console  %[1]s/console/%s\n  OpenAPI  %[1]s/v1/openapi.json\n  MCP      %[1]s/v1/mcp\n", url, link)
	start := time.Now()
	c.Logger.Info("serving", "address", at.String())
	defer func() { c.Logger.Info("stopping", slog.Duration("uptime", time.Since(start))) }()
	return s.Serve(ctx, listener)
}

// noBackend is that of a machine that cannot run sandboxes.
type noBackend struct{ why error }

func (b noBackend) Start(context.Context, sandbox.Spec) (sandbox.Instance, error) { return nil, b.why }

func (b noBackend) Native() native.Traits { return native.Traits{Keeper: b} }

func (b noBackend) Claim(context.Context, string, func()) (native.Claim, error) { return nil, b.why }

func (noBackend) Kept(context.Context) ([]native.Kept, error) { return nil, nil }
