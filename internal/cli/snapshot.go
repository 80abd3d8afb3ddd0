package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "snapshot", Short: "Take, compare, roll back, export and delete snapshots", Args: cobra.NoArgs,
		Long: "Take, compare, roll back, export and delete snapshots.\n" +
			"A SNAPSHOT is an id, at least its first six digits, or a sandbox's name for its latest.",
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("give one of create, ls, changes, diff, rollback, export, import, rm, gc and verify")
	}
	cmd.AddCommand(
		snapshotCreateCommand(), snapshotListCommand(), snapshotChangesCommand(), snapshotDiffCommand(), snapshotRollbackCommand(),
		snapshotExportCommand(), snapshotImportCommand(), snapshotRemoveCommand(), snapshotCollectCommand(), snapshotVerifyCommand(),
	)
	return cmd
}

func snapshotCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Take a snapshot that stays until it is deleted, and print its id", Args: cobra.ExactArgs(1)}
	parts := []sandboxPart{backendFlags(cmd), storeFlag(cmd)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return failWith(exitFailed, withNamed(cmd.Context(), args[0], parts, func(s *session) error {
			info, err := s.Snapshot(cmd.Context())
			return printID(info.ID, err)
		}))
	}
	return onServer(cmd, "", failing(func(ctx context.Context, r remote, args []string) error {
		info, err := r.Sandbox(args[0]).Snapshot(ctx, false)
		return printID(info.ID, err)
	}))
}

func printID(id string, err error) error {
	if err == nil {
		_, err = fmt.Println(approval.Inert(id))
	}
	return err
}

func snapshotRollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback NAME SNAPSHOT", Short: "Give a sandbox the files and packages of a snapshot", Args: cobra.ExactArgs(2),
		Long: "Give a sandbox the files and packages of a snapshot. Its policy stays, and its present files are saved first.",
	}
	discard := cmd.Flags().Bool("discard", false, "do not save the present files, as when they are beyond a snapshot's limits")
	manifests := new(manifestOptions) // for what a snapshot does not keep of one
	manifests.addFlags(cmd)
	cmd.RunE = onBackend(cmd, func(ctx context.Context, s *session, args []string) error {
		s.config.Name, s.config.From, s.config.Rollback = args[0], args[1], &sandbox.RollbackOptions{Discard: *discard}
		s.config.Egress.Offline = true
		if err := s.open(ctx); err != nil {
			return err
		}
		reportPrevious(args[0], s.Restored().Previous)
		return nil
	}, storeFlag(cmd), manifests)
	return onServer(cmd, "discard", failing(func(ctx context.Context, r remote, args []string) error {
		return r.rollback(ctx, args[0], args[1], *discard)
	}))
}

func reportPrevious(name, previous string) {
	if previous != "" {
		warn("the files that %s had are snapshot %s", name, previous)
	}
}

// comparing completes a command that shows changes: with show those found here, and
// with fetch those on a server, to which the flag own applies too.
func comparing(cmd *cobra.Command, own string, show func(context.Context, io.Writer, []snapshot.Change) error,
	fetch func(context.Context, io.Writer, remote, client.Comparison) error) *cobra.Command {
	cmd.Use += " {NAME [--since SNAPSHOT] | SNAPSHOT SNAPSHOT}"
	since := cmd.Flags().String("since", "", "compare the sandbox with this `SNAPSHOT` (default: what it was created with)")
	cmd.Args = cobra.MatchAll(cobra.RangeArgs(1, 2), func(_ *cobra.Command, args []string) error {
		if len(args) == 2 && (*since != "" || args[0] == "") {
			return errors.New("give either a name, with or without --since, or two snapshots")
		}
		return nil
	})
	place, options := backendFlags(cmd), storeFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, out := cmd.Context(), bufio.NewWriter(os.Stdout)
		write := func(changes []snapshot.Change, err error) error {
			if err != nil {
				return err
			}
			return cmp.Or(show(ctx, out, changes), out.Flush())
		}
		if len(args) == 2 {
			return withStore(ctx, options, func(store *snapshot.Store) error { return write(store.Changes(ctx, args[0], args[1])) })
		}
		return failWith(exitFailed, withNamed(ctx, args[0], []sandboxPart{place, options}, func(s *session) error { return write(s.Changes(ctx, *since)) }))
	}
	return onServer(cmd, "since "+own, failing(func(ctx context.Context, r remote, args []string) error {
		of, err := r.comparison(ctx, args, *since)
		if err != nil {
			return err
		}
		out := bufio.NewWriter(os.Stdout)
		return cmp.Or(fetch(ctx, out, r, of), out.Flush())
	}))
}

func snapshotChangesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "changes", Short: "List what was added (A), changed (M) and deleted (D) in the workspace"}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON array of {path, change}")
	return comparing(cmd, "json", func(_ context.Context, out io.Writer, changes []snapshot.Change) error {
		return printChanges(out, api.ChangesOf(changes), *asJSON)
	}, func(ctx context.Context, out io.Writer, r remote, of client.Comparison) error {
		changes, err := r.Changes(ctx, of)
		if err != nil {
			return err
		}
		return printChanges(out, changes, *asJSON)
	})
}

func printChanges(out io.Writer, changes []api.Change, asJSON bool) error {
	type row struct {
		Path   string `json:"path"`
		Change string `json:"change"`
	}
	rows, letters := []row{}, map[string]string{"added": "A", "changed": "M", "deleted": "D"}
	for _, c := range changes {
		path := cmp.Or(string(c.RawPath), c.Path)
		if c.Type == api.TypeOf(fs.ModeDir) {
			path += "/"
		}
		// A name that would pass for another, or that JSON cannot hold, is quoted.
		if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path {
			path = quoted
		}
		if rows = append(rows, row{path, c.Kind}); !asJSON {
			_, _ = fmt.Fprintln(out, letters[c.Kind], path) // Flush reports it
		}
	}
	if asJSON {
		return printIndented(rows)
	}
	return nil
}

func snapshotDiffCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "diff", Short: "Print the changes as a patch for git apply"}
	exclude := cmd.Flags().StringArray("exclude", nil, "leave out this `PATH` of the workspace, and all below it")
	safe := func(out io.Writer) io.Writer {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			return &inertLines{out: out}
		}
		return out
	}
	return comparing(cmd, "exclude", func(ctx context.Context, out io.Writer, changes []snapshot.Change) error {
		changes = slices.DeleteFunc(changes, func(c snapshot.Change) bool {
			return slices.ContainsFunc(*exclude, func(dir string) bool { return fstree.Within(c.Path, path.Clean(dir)) })
		})
		return snapshot.WriteDiff(ctx, safe(out), changes)
	}, func(ctx context.Context, out io.Writer, r remote, of client.Comparison) error {
		return r.Diff(ctx, of, *exclude, safe(out))
	})
}

// inertLines keeps a sandbox's files from steering the terminal. It holds back an
// unfinished line, so that no character is split.
type inertLines struct {
	out  io.Writer
	rest []byte
}

func (w *inertLines) Write(b []byte) (int, error) {
	end := bytes.LastIndexByte(b, '\n') + 1
	var err error
	if end > 0 {
		_, err = io.WriteString(w.out, approval.Inert(string(append(w.rest, b[:end]...))))
		w.rest = nil
	}
	w.rest = append(w.rest, b[end:]...)
	return len(b), err
}
