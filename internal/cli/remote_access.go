package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/api"
)

const maxSecret = 16 << 10

func group(use, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error {
		return fmt.Errorf("give one of %s, ls and rm", members[0].Name())
	}
	cmd.AddCommand(members...)
	return cmd
}

// listCommand is the ls of a group.
func listCommand[T any](short string, fetch func(remote, context.Context) ([]T, error), heading string, cells func(T) []string) *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: short, Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON array")
	return onServer(cmd, "json", failing(func(ctx context.Context, r remote, _ []string) error {
		all, err := fetch(r, ctx)
		if err != nil {
			return err
		} else if *asJSON {
			return printIndented(all)
		}
		return printTable(heading, all, cells)
	}))
}

func removeCommand(use, short string, remove func(remote, context.Context, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Aliases: []string{"remove"}, Short: short, Args: cobra.MinimumNArgs(1)}
	return onServer(cmd, "", each(func(ctx context.Context, r remote, arg string) error { return remove(r, ctx, arg) }))
}

func keysCommand() *cobra.Command {
	return group("keys", "Make, list and revoke a server's API keys", keyCreateCommand(),
		listCommand("List the keys", remote.Keys, "ID\tTENANT\tROLE\tCREATED\tNAME", func(k api.Key) []string {
			return []string{k.ID, k.Tenant, string(k.Role), k.Created.Local().Format(time.DateTime), cmp.Or(k.Name, "-")}
		}),
		removeCommand("rm ID...", "Revoke keys", func(r remote, ctx context.Context, id string) error {
			if strings.HasPrefix(id, "e2b_") { // it would end up in the server's log
				return errors.New("give a key's id, which 'paddock keys ls' shows, and not the key itself")
			}
			return r.DeleteKey(ctx, id)
		}))
}

func keyCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create", Short: "Make a key, and print it: it is never shown again", Args: cobra.NoArgs}
	key, role := api.NewKey{}, string(api.Agent)
	cmd.Flags().Var(choice{&role, []string{"agent", "approver", "admin", "operator"}}, "role", "what it may do: agent, approver, admin or operator")
	cmd.Flags().StringVar(&key.Name, "name", "", "a `NAME` to know it by")
	cmd.Flags().StringVar(&key.Tenant, "tenant", "", "its `TENANT`, which is made if it is new (default: yours)")
	asJSON := cmd.Flags().Bool("json", false, "print {id, name, tenant, role, created, key}")
	return onServer(cmd, "role name tenant json", failing(func(ctx context.Context, r remote, _ []string) error {
		key.Role = api.Role(role)
		made, err := r.CreateKey(ctx, key)
		if err == nil && *asJSON {
			return printIndented(made)
		}
		return printID(made.Key, err)
	}))
}

func secretsCommand() *cobra.Command {
	return group("secrets", "Set, list and delete the secrets that policies use on a server", secretSetCommand(),
		listCommand("List the secrets, without their values", remote.Secrets, "NAME\tUPDATED\tASK\tDOMAINS", func(s api.Secret) []string {
			return []string{s.Name, s.Updated.Local().Format(time.DateTime), fmt.Sprint(s.Ask), strings.Join(s.Domains, ",")}
		}),
		removeCommand("rm NAME...", "Delete secrets", remote.DeleteSecret))
}

func secretSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set NAME --domain DOMAIN... [--from-env]", Short: "Store a secret, whose value is on standard input",
		Example: "  paddock secrets set GITHUB_TOKEN --domain api.github.com --from-env",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || strings.Contains(args[0], "=") {
				return errors.New("give only the secret's name: its value comes from standard input, or with --from-env from the environment")
			}
			return nil
		},
	}
	var secret api.NewSecret
	cmd.Flags().StringArrayVar(&secret.Domains, "domain", nil, "a `DOMAIN` to which it may be sent, as a pattern of a policy")
	cmd.Flags().BoolVar(&secret.Ask, "ask", false, "let only rules that ask a person use it")
	fromEnv := cmd.Flags().Bool("from-env", false, "take the value from the environment variable NAME")
	return onServer(cmd, "domain ask from-env", func(ctx context.Context, r remote, args []string) (err error) {
		if len(secret.Domains) == 0 {
			return errors.New("give at least one --domain")
		}
		if !*fromEnv {
			secret.Value, err = readSecret(ctx)
		} else if secret.Value = os.Getenv(args[0]); secret.Value == "" {
			err = errors.New("--from-env: no environment variable of that name has a value")
		}
		if err = cmp.Or(err, needText("a secret", secret.Value)); err != nil {
			return err
		}
		return failWith(exitFailed, r.SetSecret(ctx, args[0], secret))
	})
}

// readSecret drops the line break at its end. On a terminal it shows nothing.
func readSecret(ctx context.Context) (string, error) {
	var data []byte
	fd := int(os.Stdin.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		data, err = readText(ctx, "-", maxSecret+len("\r\n"))
	} else {
		fmt.Fprint(os.Stderr, "Value: ")
		data, err = unlessCanceled(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
		_ = term.Restore(fd, state) // for a read that was abandoned
		fmt.Fprintln(os.Stderr)
	}
	value := strings.TrimSuffix(strings.TrimSuffix(string(data), "\n"), "\r")
	if err == nil && value == "" {
		err = errors.New("standard input has no value")
	}
	return value, err
}
