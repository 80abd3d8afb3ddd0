package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

func sandboxCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sandbox", Short: "List, inspect, copy to and from, and remove named sandboxes", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error { return errors.New("give one of ls, inspect, cp, rm and prune") }
	cmd.AddCommand(sandboxListCommand(), sandboxInspectCommand(), sandboxCopyCommand(), sandboxRemoveCommand(), sandboxPruneCommand())
	return cmd
}

// onBackend gives cmd the flags of a back end, and makes the work of a command that opens no sandbox.
func onBackend(cmd *cobra.Command, work func(ctx context.Context, s *session, args []string) error, parts ...sandboxPart) func(*cobra.Command, []string) error {
	parts = append([]sandboxPart{backendFlags(cmd)}, parts...)
	return func(cmd *cobra.Command, args []string) error {
		return failWith(exitFailed, withBackend(cmd.Context(), parts, func(s *session) error { return work(cmd.Context(), s, args) }))
	}
}

// described is a named sandbox as JSON.
type described struct {
	Name         string          `json:"name"`
	ID           string          `json:"id,omitempty"` // on a server
	Image        string          `json:"image,omitempty"`
	Created      time.Time       `json:"created,omitzero"`
	InUse        bool            `json:"inUse"`
	Policy       json.RawMessage `json:"policy"`
	From         string          `json:"from,omitempty"`
	LastSnapshot string          `json:"lastSnapshot,omitempty"`
	Error        string          `json:"error,omitempty"`

	state string // for the table
}

func describeSandbox(info sandbox.Info) described {
	d := described{Name: info.Name, Image: info.Image, Created: info.Created, InUse: info.InUse, Policy: info.Policy.Redacted(), From: info.From, LastSnapshot: info.LastSnapshot}
	if d.state = "stopped"; info.Err != nil {
		d.state, d.Error = "damaged", info.Err.Error()
	} else if info.InUse {
		d.state = "in use"
	}
	return d
}

func printIndented(v any) error {
	out, err := json.MarshalIndent(v, "", "  ")
	if err == nil {
		_, err = fmt.Println(approval.Inert(string(out)))
	}
	return err
}

func sandboxListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List the named sandboxes", Args: cobra.NoArgs}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array of what inspect prints")
	cmd.RunE = onBackend(cmd, func(ctx context.Context, s *session, _ []string) error {
		infos, err := sandbox.List(ctx, s.backend)
		if err != nil {
			return err
		}
		all := []described{}
		for _, info := range infos {
			all = append(all, describeSandbox(info))
		}
		return printSandboxes(all, asJSON)
	})
	return onServer(cmd, "json", failing(func(ctx context.Context, r remote, _ []string) error { return r.listSandboxes(ctx, asJSON) }))
}

func printSandboxes(all []described, asJSON bool) error {
	if asJSON {
		return printIndented(all)
	}
	return printTable("NAME\tSTATE\tCREATED\tIMAGE", all, func(d described) []string {
		created := d.Created.Local().Format(time.DateTime)
		if d.Error != "" {
			created = "-"
		}
		return []string{cmp.Or(d.Name, d.ID), d.state, created, cmp.Or(d.Image, "(default)")}
	})
}

func printTable[T any](heading string, rows []T, cells func(T) []string) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, heading) // Flush reports these
	oneCell := strings.NewReplacer("\t", `\t`, "\n", `\n`)
	for _, row := range rows {
		line := cells(row)
		for i := range line {
			line[i] = oneCell.Replace(approval.Inert(line[i]))
		}
		_, _ = fmt.Fprintln(w, strings.Join(line, "\t"))
	}
	return w.Flush()
}

func sandboxInspectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "inspect NAME", Short: "Describe a named sandbox as JSON", Args: cobra.ExactArgs(1)}
	cmd.RunE = onBackend(cmd, func(ctx context.Context, s *session, args []string) error {
		infos, err := sandbox.List(ctx, s.backend)
		for _, info := range infos {
			if info.Name == args[0] {
				return printIndented(describeSandbox(info))
			}
		}
		return cmp.Or(err, fmt.Errorf("sandbox %s: %w", args[0], sandbox.ErrNotFound))
	})
	return onServer(cmd, "", failing(func(ctx context.Context, r remote, args []string) error { return r.inspect(ctx, args[0]) }))
}

func sandboxRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rm NAME...", Aliases: []string{"remove"}, Short: "Delete named sandboxes with their files and automatic snapshots", Args: cobra.MinimumNArgs(1)}
	cmd.RunE = onBackend(cmd, func(ctx context.Context, s *session, names []string) (err error) {
		for _, name := range names {
			err = errors.Join(err, sandbox.Remove(ctx, s.backend, name, sandbox.RemoveOptions{Store: s.config.Snapshots.Store}))
		}
		return err
	}, storeFlag(cmd))
	return onServer(cmd, "", each(func(ctx context.Context, r remote, name string) error { return r.Sandbox(name).Delete(ctx) }))
}

func sandboxPruneCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "prune", Short: "Delete the unpacked images and other layers that no sandbox uses", Args: cobra.NoArgs}
	cmd.RunE = onBackend(cmd, func(ctx context.Context, s *session, _ []string) error {
		layered, ok := s.backend.(*local.Backend)
		if !ok {
			return usageError{fmt.Errorf("the %s back end keeps no layers of its own", s.place.kind)}
		}
		n, err := layered.Prune(ctx)
		fmt.Println("Layers deleted:", n)
		return err
	})
	return notOnServer(cmd, "a server's layers belong to its operator")
}

func sandboxCopyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp {NAME:PATH HOST_PATH | HOST_PATH NAME:PATH}",
		Short: "Copy a file or folder to or from a named sandbox",
		Long: "Copy a file or folder to or from a named sandbox, where a relative path starts at /workspace.\n" +
			"As with cp -r, a source goes into a folder that exists, and a source that ends in /. gives its members.",
		Args: cobra.ExactArgs(2),
	}
	parts := []sandboxPart{backendFlags(cmd), storeFlag(cmd)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := parseCopy(args)
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		return failWith(exitFailed, withNamed(ctx, c.name, parts, func(s *session) error { return c.run(ctx, s.Sandbox) }))
	}
	return onServer(cmd, "", func(ctx context.Context, r remote, args []string) error {
		c, err := parseCopy(args)
		if err != nil {
			return err
		}
		return failWith(exitFailed, c.run(ctx, remoteFiles{r.Sandbox(c.name)}))
	})
}

// files are those of a sandbox, here or on a server.
type files interface {
	Stat(ctx context.Context, path string) (sandbox.FileInfo, error)
	Upload(ctx context.Context, hostPath, path string) error
	Download(ctx context.Context, path, hostPath string) error
}

// copying is a copy into the named sandbox, or out of it.
type copying struct {
	name, from, to string
	in             bool
}

func parseCopy(args []string) (copying, error) {
	fromName, from := splitPlace(args[0])
	toName, to := splitPlace(args[1])
	if (fromName == "") == (toName == "") {
		return copying{}, errors.New("exactly one side must be NAME:PATH. Write a host's path that has a colon as ./PATH")
	}
	return copying{fromName + toName, from, to, toName != ""}, nil
}

func (c copying) run(ctx context.Context, sb files) error {
	from, to := c.from, c.to
	if c.in {
		absolute, err := filepath.Abs(from)
		if err != nil {
			return err
		}
		if info, err := sb.Stat(ctx, to); err == nil && info.Mode.IsDir() || strings.HasSuffix(to, "/") {
			to += "/" + copyTarget(from, filepath.Base(absolute))
		}
		return sb.Upload(ctx, from, to)
	}
	name := copyTarget(from, path.Base(path.Join("/", from)))
	if info, err := os.Stat(to); err == nil && info.IsDir() || strings.HasSuffix(to, "/") {
		if err := os.MkdirAll(to, 0o777); err != nil {
			return err
		}
		to += string(filepath.Separator) + name
	}
	return sb.Download(ctx, from, to)
}

// splitPlace returns an empty name for a path of the host.
func splitPlace(arg string) (name, path string) {
	name, path, found := strings.Cut(arg, ":")
	if !found || name == "" || strings.ContainsAny(name, `/\`) || filepath.VolumeName(arg) != "" {
		return "", arg
	}
	return name, cmp.Or(path, ".")
}
