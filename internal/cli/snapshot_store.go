package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/snapshot"
)

// withStore does work that needs no sandbox, and reports its error.
func withStore(ctx context.Context, o *storeOptions, work func(*snapshot.Store) error) error {
	s := new(session)
	err := o.apply(ctx, s)
	var store *snapshot.Store
	if err == nil {
		store, err = s.store()
	}
	if err == nil {
		err = work(store)
	}
	return failWith(exitFailed, errors.Join(err, s.close()))
}

// onStore completes a command that needs only the store.
func onStore(cmd *cobra.Command, work func(ctx context.Context, store *snapshot.Store, args []string) error) {
	options := storeFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withStore(cmd.Context(), options, func(store *snapshot.Store) error { return work(cmd.Context(), store, args) })
	}
}

func snapshotListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls [NAME]", Aliases: []string{"list"}, Short: "List all snapshots, or a sandbox's, oldest first", Args: cobra.MaximumNArgs(1)}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON array of {id, parent, name, time, pinned, entries, bytes, stored, systemBase}")
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, args []string) error {
		list, err := store.List(ctx, append(args, "")[0])
		if err != nil && !errors.Is(err, snapshot.ErrDamaged) {
			return err
		}
		return errors.Join(err, printSnapshots(list, *asJSON))
	})
	return onServer(cmd, "json", failing(func(ctx context.Context, r remote, args []string) error {
		return r.listSnapshots(ctx, append(args, "")[0], *asJSON)
	}))
}

func printSnapshots(list []snapshot.Info, asJSON bool) error {
	if asJSON {
		return printIndented(list)
	}
	return printTable("ID\tNAME\tTAKEN\tKIND\tENTRIES\tSIZE\tSTORED", list, func(info snapshot.Info) []string {
		kind := "automatic"
		if info.Pinned || info.Name == "" {
			kind = "kept"
		}
		return []string{info.ID, fmt.Sprintf("%.24s", cmp.Or(info.Name, "-")), info.Time.Local().Format(time.DateTime),
			kind, fmt.Sprint(info.Entries), humanize.IBytes(uint64(info.Bytes)), humanize.IBytes(uint64(info.Stored))}
	})
}

func snapshotExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export SNAPSHOT [FILE]", Short: "Write a snapshot's workspace as a plain tarball, by default to standard output", Args: cobra.RangeArgs(1, 2)}
	var opts snapshot.ExportOptions
	cmd.Flags().BoolVar(&opts.System, "system", false, "write the installed packages instead")
	deliver := func(args []string, export func(io.Writer) error) error {
		if len(args) == 2 && args[1] != "-" {
			return writeWhole(args[1], export)
		} else if term.IsTerminal(int(os.Stdout.Fd())) {
			return errors.New("a tarball is not for a terminal: name a file, or redirect the output")
		}
		return export(os.Stdout)
	}
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, args []string) error {
		return deliver(args, func(w io.Writer) error { return store.Export(ctx, args[0], w, opts) })
	})
	return onServer(cmd, "system", failing(func(ctx context.Context, r remote, args []string) error {
		id, err := r.snapshotID(ctx, args[0], true)
		if err != nil {
			return err
		}
		return deliver(args, func(w io.Writer) error { return r.Export(ctx, id, opts.System, w) })
	}))
}

// writeWhole replaces a regular file only once write has succeeded.
func writeWhole(path string, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".paddock-export-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(write(f), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func snapshotImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import {TARBALL | - | FOLDER}", Short: "Store a tarball or a folder as a snapshot, and print its id", Args: cobra.ExactArgs(1),
		Long: "Store a tarball (plain, gzip, zstd or bzip2) or a folder as a snapshot, and print its id for `exec --from`.",
	}
	var opts snapshot.SaveOptions
	cmd.Flags().BoolVar(&opts.KeepOwners, "keep-owners", false, "keep the files' owners, instead of giving all to the sandbox's root")
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, args []string) error {
		info, err := unlessCanceled(ctx, func() (snapshot.Info, error) {
			if args[0] == "-" {
				return store.Import(ctx, os.Stdin, opts)
			} else if stat, err := os.Stat(args[0]); err == nil && stat.IsDir() {
				return store.Save(ctx, args[0], opts)
			}
			f, err := os.Open(args[0])
			if err != nil {
				return snapshot.Info{}, err
			}
			defer f.Close()
			return store.Import(ctx, f, opts)
		})
		return printID(info.ID, err)
	})
	return onServer(cmd, "keep-owners", failing(func(ctx context.Context, r remote, args []string) error {
		return printID(unlessCanceled(ctx, func() (string, error) { return r.importSnapshot(ctx, args[0], opts.KeepOwners) }))
	}))
}

func snapshotRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rm SNAPSHOT...", Aliases: []string{"remove"}, Short: "Delete snapshots; gc then frees their space", Args: cobra.MinimumNArgs(1)}
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, refs []string) (err error) {
		for _, ref := range refs {
			err = errors.Join(err, store.Delete(ctx, ref))
		}
		return err
	})
	return onServer(cmd, "", each(func(ctx context.Context, r remote, ref string) error {
		id, err := r.snapshotID(ctx, ref, false)
		if err != nil {
			return err
		}
		return r.DeleteSnapshot(ctx, id)
	}))
}

func snapshotCollectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "gc", Short: "Free the space that no snapshot uses", Args: cobra.NoArgs}
	var keep snapshot.Retention
	cmd.Flags().IntVar(&keep.KeepLast, "keep-last", 0, "first delete each sandbox's automatic snapshots beyond this `NUMBER`")
	cmd.Flags().DurationVar(&keep.KeepFor, "keep-for", 0, "first delete automatic snapshots older than this; with both, either keeps one")
	setups := cmd.Flags().Bool("setups", false, "first delete the cached results of manifests' setups")
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, _ []string) error {
		if !cmd.Flags().Changed("keep-last") && !cmd.Flags().Changed("keep-for") {
			keep.KeepLast = math.MaxInt32 // that leaves only what dead processes have left
		}
		deleted, err := store.Prune(ctx, keep)
		var names map[string]string
		if err == nil && *setups {
			names, err = store.Names(ctx)
		}
		for name := range names {
			if strings.HasPrefix(name, "setup:") {
				more, forgetErr := store.Forget(ctx, name)
				deleted, err = append(deleted, more...), errors.Join(err, forgetErr)
			}
		}
		if err != nil {
			return err
		}
		freed, err := store.Collect(ctx)
		fmt.Printf("Snapshots deleted: %d. Space freed: %s.\n", len(deleted), humanize.IBytes(uint64(freed)))
		return err
	})
	return notOnServer(cmd, "a server frees space by itself")
}

func snapshotVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify [SNAPSHOT]...", Short: "Read snapshots, by default all, and name any damage"}
	onStore(cmd, func(ctx context.Context, store *snapshot.Store, refs []string) (damage error) {
		if len(refs) == 0 {
			var list []snapshot.Info
			list, damage = store.List(ctx, "")
			for _, info := range list {
				refs = append(refs, info.ID)
			}
		}
		whole := 0
		for _, ref := range refs {
			if err := store.Verify(ctx, ref); err != nil {
				damage = errors.Join(damage, err)
			} else {
				whole++
			}
		}
		fmt.Println("Snapshots that are whole:", whole)
		return damage
	})
	return notOnServer(cmd, "a server checks a snapshot whenever it reads one")
}
