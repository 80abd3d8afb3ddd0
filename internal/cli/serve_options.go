package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"gocloud.dev/blob"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/buckets"
	"github.com/paddock-sandbox/paddock/internal/server"
	"github.com/paddock-sandbox/paddock/internal/server/access"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/sandbox/e2b"
)

// serveOptions are the flags of paddock serve.
type serveOptions struct {
	listen, certificate, privateKey string
	replica, snapshots              string
	store, ceiling, logLevel        string
	images, mcp                     []string
	egress                          egressOptions
	backend                         backendOptions
	server                          server.Config
}

func (o *serveOptions) addFlags(cmd *cobra.Command) {
	flags, c := cmd.Flags(), &o.server
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8930", "the `ADDRESS` to listen on")
	flags.Var(filePath{&o.certificate}, "tls-cert", "serve HTTPS with these certificates, in PEM")
	flags.Var(filePath{&o.privateKey}, "tls-key", "the private key of --tls-cert")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	flags.StringVar(&c.PortsURL, "ports-url", "", "serve the ports of sandboxes on the hosts below this `URL`'s (default: localhost)")
	flags.BoolVar(&c.ResetFirstKey, "reset-first-key", false, "revoke the first key, and make another or take PADDOCK_API_KEY")
	flags.StringVar(&c.Postgres, "database", "", "a PostgreSQL `URL`, in place of SQLite (default $PADDOCK_DATABASE)")
	flags.StringVar(&o.store, "store", "", "keep snapshots in the bucket at this `URL`, in place of the server's folder")
	flags.Var(filePath{&c.Keys}, "keys", "the sealing keys, in place of those in the server's folder")
	flags.StringVar(&o.replica, "replica", "", "be one of several servers, which reach this one at `ADDRESS`")
	flags.DurationVar(&c.Replica.Lease, "lease", 10*time.Second, "how long a replica may be silent before the others take its sandboxes")
	flags.Var(choice{&o.snapshots, []string{"on-stop", "each-step"}}, "snapshots", "when sandboxes are saved: on-stop, or each-step (the default where a crash loses their files)")
	flags.DurationVar(&c.Grace, "grace", 20*time.Second, "how long requests may go on after a signal to stop")
	o.logLevel = "info"
	flags.Var(choice{&o.logLevel, []string{"debug", "info", "warn", "error"}}, "log-level", "debug, which logs every request, info, warn or error")

	flags.StringArrayVar(&o.mcp, "mcp", nil, "offer a tenant's scripts the MCP servers in a file, as `[TENANT=]FILE`")
	flags.StringArrayVar(&c.Runs.Ask, "ask", nil, "make the calls of MCP tools that match `GLOB` wait for approval")

	flags.StringArrayVar(&o.images, "image", nil, "offer an OCI image, as `NAME=REF`; without a name it is the default")
	o.backend.addFlags(cmd)
	flags.IntVar(&o.backend.cluster.Warm, "warm", 0, "on Kubernetes, the `NUMBER` of pods to keep ready")
	flags.BoolVar(&o.backend.gvisor, "gvisor", false, "run sandboxes on gVisor's kernel, with runsc from PATH")
	flags.Var((*size)(&c.Limits.MemoryBytes), "memory", "the most memory of a sandbox (default 4GiB)")
	flags.Var((*size)(&c.Limits.DiskBytes), "disk", "the most that a sandbox may write (default 16GiB)")
	flags.Float64Var(&c.Limits.CPUs, "cpus", 0, "the most processor time of a sandbox, as a `NUMBER` of cores (default 2)")
	flags.IntVar(&c.Limits.Processes, "processes", 0, "the greatest `NUMBER` of processes and threads in a sandbox (default 1024)")
	flags.DurationVar(&c.Frozen, "keep-paused", 30*time.Minute, "how long a paused sandbox keeps its processes")
	flags.Var(filePath{&o.ceiling}, "ceiling", "an egress policy that no sandbox or manifest can go beyond")
	o.egress.addOperatorFlags(cmd)
}

var (
	nameAndValue = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9._-]*)=(.+)$`)
	keyText      = regexp.MustCompile(`^[A-Za-z0-9._~+-]*$`)
)

func (o *serveOptions) config(ctx context.Context) (c server.Config, err error) {
	c = o.server
	c.FirstKey, c.Postgres = os.Getenv("PADDOCK_API_KEY"), cmp.Or(c.Postgres, os.Getenv("PADDOCK_DATABASE"))
	if len(c.FirstKey) > 512 || !keyText.MatchString(c.FirstKey) {
		return c, errors.New("PADDOCK_API_KEY must be up to 512 letters, digits and characters of ._~+-")
	} else if c.Grace < 0 || c.Frozen <= 0 || !(c.Limits.CPUs >= 0) || c.Limits.Processes < 0 {
		return c, errors.New("--grace, --keep-paused, --cpus and --processes take a value above 0")
	}
	c.Logger = o.logger()
	if err := o.checkReplica(c); err != nil {
		return c, err
	}
	if err := o.backend.settle(); err != nil {
		return c, err
	}
	if gaps := o.backend.gaps; slices.Contains(gaps, string(e2b.GapSecrets)) && !slices.Contains(gaps, string(e2b.GapConnections)) {
		return c, errors.New("--e2b-accept secrets needs connections too, or a secret that is deleted could not be taken back from E2B")
	}
	crashLosesFiles := o.replica != "" || o.backend.kind == onKubernetes || o.backend.kind == onE2B
	c.SnapshotEachStep = o.snapshots == "each-step" || o.snapshots == "" && crashLosesFiles
	c.Runs.GuestPath = os.Getenv("PADDOCK_GUEST")
	if c.Images, err = named("--image", o.images, fleet.DefaultImage); err != nil {
		return c, err
	}
	if c.Runs.MCP, err = named("--mcp", o.mcp, access.FirstTenant); err != nil {
		return c, err
	}
	for tenant := range c.Runs.MCP {
		if err := access.CheckTenant(tenant); err != nil {
			return c, fmt.Errorf("--mcp: %w", err)
		}
	}
	if o.store != "" {
		if !strings.Contains(o.store, "://") {
			return c, errors.New("--store takes a bucket's URL, such as s3://bucket/prefix")
		}
		c.Bucket = func(prefix string) (*blob.Bucket, error) {
			bucket, err := buckets.OpenURL(context.WithoutCancel(ctx), o.store)
			if err != nil {
				return nil, fmt.Errorf("--store: %w", err)
			}
			return blob.PrefixedBucket(bucket, prefix), nil
		}
		probe, err := c.Bucket("")
		if err != nil {
			return c, err
		}
		_ = probe.Close() // Nothing was written.
	}
	if c.Egress, err = o.egress.operator(ctx); err == nil && o.ceiling != "" {
		if c.Egress.Ceiling, err = readPolicy(ctx, o.ceiling); err != nil {
			err = fmt.Errorf("--ceiling: %w", err)
		}
	}
	return c, err
}

func (o *serveOptions) checkReplica(c server.Config) error {
	if c.Keys != "" { // A missing file would be made, and each replica would have its own.
		if _, err := os.Stat(c.Keys); err != nil {
			return fmt.Errorf("--keys: %w", err)
		}
	}
	switch at, err := netip.ParseAddrPort(o.replica); {
	case c.Replica.Lease < time.Second:
		return errors.New("--lease must be at least 1s")
	case o.replica == "":
	case err != nil || at.Addr().IsUnspecified():
		return errors.New("--replica takes this machine's own address and a port, such as 10.0.0.7:8931")
	case c.Postgres == "" || o.store == "" || c.Keys == "":
		return errors.New("--replica needs the --database, --store and --keys that all replicas share")
	}
	return nil
}

// named reads flags of the form [NAME=]VALUE.
func named(flag string, texts []string, otherwise string) (map[string]string, error) {
	values := map[string]string{}
	for _, text := range texts {
		name, value := otherwise, text
		if parts := nameAndValue.FindStringSubmatch(text); parts != nil {
			name, value = parts[1], parts[2]
		}
		if values[name] != "" || value == "" {
			return nil, fmt.Errorf("%s: give one value for %s", flag, name)
		}
		values[name] = value
	}
	return values, nil
}

// logger writes JSON, or text to a terminal.
func (o *serveOptions) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(o.logLevel)) // The flag has checked it.
	options := &slog.HandlerOptions{Level: level}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, options))
}
