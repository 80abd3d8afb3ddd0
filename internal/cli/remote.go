package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/client"
)

// remote is the server that a command works on.
type remote struct{ *client.Client }

type remoteWork func(ctx context.Context, r remote, args []string) error

// instead says what takes the place of a flag on a server.
var instead = map[string]string{
	"secret":  "the policy uses the tenant's secrets, which 'paddock secrets set' stores",
	"compute": "--timeout bounds it",
	"policy":  "a script there has no fetch",
	"store":   "it keeps the snapshots itself",
	"audit":   "it keeps an audit log itself",
}

// onServer gives cmd the flag --server, with which work takes the place of its own, if
// it has any. Of its other flags only those listed apply there.
func onServer(cmd *cobra.Command, applying string, work remoteWork) *cobra.Command {
	address := cmd.Flags().String("server", "", "work on the server at `URL`, with the key in PADDOCK_API_KEY (default $PADDOCK_URL)")
	local := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		url := cmp.Or(*address, os.Getenv("PADDOCK_URL"))
		switch {
		case *address == "" && cmd.Flags().Changed("server"):
			return errors.New("--server is empty")
		case url == "" && local == nil:
			return errors.New("this command is for a server: give --server, or set PADDOCK_URL")
		case url == "":
			return local(cmd, args)
		}
		cmd.Flags().Visit(func(f *pflag.Flag) {
			if f.Name != "server" && !slices.Contains(strings.Fields(applying), f.Name) {
				err = cmp.Or(err, errors.New(strings.TrimSuffix("--"+f.Name+" does not apply on a server: "+instead[f.Name], ": ")))
			}
		})
		if err != nil {
			return err
		}
		r, err := connect(url)
		if err != nil {
			return err
		}
		return work(cmd.Context(), r, args)
	}
	return cmd
}

// notOnServer keeps a command from working here for a user who means a server.
func notOnServer(cmd *cobra.Command, why string) *cobra.Command {
	onServer(cmd, "", func(context.Context, remote, []string) error {
		return fmt.Errorf("this command is for this machine only: %s", why)
	})
	cmd.Flags().Lookup("server").Hidden = true
	return cmd
}

// allowHTTP reports whether the user lets a key cross a network in clear.
func allowHTTP() bool { return os.Getenv("PADDOCK_ALLOW_HTTP") == "1" }

func connect(url string) (remote, error) {
	key := strings.TrimSpace(os.Getenv("PADDOCK_API_KEY"))
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return remote{}, errors.New("a server needs a key in PADDOCK_API_KEY")
	}
	c, err := client.New(url, key, allowHTTP())
	if errors.Is(err, client.ErrCleartext) {
		return remote{}, fmt.Errorf("%w: use https, or set PADDOCK_ALLOW_HTTP=1 if you trust the network", err)
	} else if err != nil {
		return remote{}, fmt.Errorf("the server's address: %w", err)
	}
	return remote{c}, nil
}

// failing is for work none of whose errors is one of usage.
func failing(work remoteWork) remoteWork {
	return func(ctx context.Context, r remote, args []string) error {
		return failWith(exitFailed, work(ctx, r, args))
	}
}

// each does work for every argument, whatever befalls the others.
func each(work func(ctx context.Context, r remote, arg string) error) remoteWork {
	return failing(func(ctx context.Context, r remote, args []string) (err error) {
		for _, arg := range args {
			err = errors.Join(err, work(ctx, r, arg))
		}
		return err
	})
}

// needText refuses what JSON would change on its way.
func needText(what string, texts ...string) error {
	if slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) {
		return fmt.Errorf("%s must be UTF-8 to be sent to a server", what)
	}
	return nil
}
