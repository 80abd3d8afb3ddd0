package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/patch"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func patchCommand() *cobra.Command {
	var check, undo, log bool
	cmd := &cobra.Command{
		Use:   "patch NAME [--check | --log | --undo [ID]]",
		Short: "Apply the patch on standard input to a sandbox's workspace",
		Long: `Applies a V4A patch ("*** Begin Patch") or a unified diff to the workspace of a named
sandbox, and prints what changed. It changes all the files or none, and exits 1 if it cannot.`,
		Args: cobra.RangeArgs(1, 2),
	}
	cmd.Flags().BoolVar(&check, "check", false, "print what would change, and change nothing")
	cmd.Flags().BoolVar(&undo, "undo", false, "undo the patch with the ID after NAME, or else the latest")
	cmd.Flags().BoolVar(&log, "log", false, "list the patches that were applied")
	cmd.MarkFlagsMutuallyExclusive("check", "undo", "log")
	parts := []sandboxPart{backendFlags(cmd), storeFlag(cmd)}
	// with does the command's work on the sandbox that open lends.
	with := func(args []string, open func(work func(patcher) error) error) (err error) {
		ctx, id := cmd.Context(), 0
		var text []byte
		if len(args) == 2 {
			if !undo {
				return errors.New("give the patch on standard input: only --undo takes a second argument")
			}
			if id, err = strconv.Atoi(args[1]); err != nil || id < 1 {
				return fmt.Errorf("%q is not the ID of a patch: --log lists them", args[1])
			}
		}
		if !undo && !log { // before the name is taken, which a command that feeds the pipe may need
			if text, err = readText(ctx, "-", patch.MaxPatchBytes); err != nil {
				return failWith(exitFailed, err)
			}
		}
		return failWith(exitFailed, open(func(s patcher) (err error) {
			var p *sandbox.Patch
			switch {
			case log:
				return printPatchLog(ctx, s)
			case check:
				p = new(sandbox.Patch)
				p.Files, err = s.CheckPatch(ctx, string(text))
			case undo:
				p, err = s.UndoPatch(ctx, id)
			default:
				p, err = s.ApplyPatch(ctx, string(text))
			}
			switch {
			case err != nil:
				return err
			case check:
				printPatch("the patch would apply", p.Files)
			case undo:
				printPatch(fmt.Sprint("undid patch ", p.ID), p.Files)
			default:
				printPatch(fmt.Sprint("applied patch ", p.ID), p.Files)
			}
			return nil
		}))
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return with(args, func(work func(patcher) error) error {
			return withNamed(cmd.Context(), args[0], parts, func(s *session) error { return work(s.Sandbox) })
		})
	}
	return onServer(cmd, "check undo log", func(_ context.Context, r remote, args []string) error {
		return with(args, func(work func(patcher) error) error { return work(remotePatcher{r.Sandbox(args[0])}) })
	})
}

// patcher is a sandbox, here or on a server.
type patcher interface {
	ApplyPatch(ctx context.Context, text string) (*sandbox.Patch, error)
	CheckPatch(ctx context.Context, text string) ([]sandbox.PatchedFile, error)
	UndoPatch(ctx context.Context, id int) (*sandbox.Patch, error)
	Patches(ctx context.Context) ([]sandbox.Patch, error)
}

func printPatchLog(ctx context.Context, sb patcher) error {
	patches, err := sb.Patches(ctx)
	for _, p := range patches {
		title := fmt.Sprintf("patch %d, %s", p.ID, p.Time.Local().Format(time.DateTime))
		if p.Undone {
			title += ", undone"
		}
		printPatch(title, p.Files)
	}
	return err
}

func printPatch(title string, files []sandbox.PatchedFile) {
	show := func(name string) string {
		if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
			return quoted
		}
		return name
	}
	fmt.Println(title)
	for _, f := range files {
		name := show(f.Path)
		if f.From != "" {
			name = show(f.From) + " -> " + name
		}
		fmt.Printf("  %-6s  %s  +%d -%d\n", f.Op, name, f.Added, f.Removed)
	}
}
