package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/oauth"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/internal/models"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
)

// skillOptions add skills to the tools of every sandbox that a model works in.
type skillOptions struct{ dir string }

func (o *skillOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(filePath{&o.dir}, "skills", "offer the skills in `FOLDER`, each a folder with a SKILL.md")
}

func (o *skillOptions) capabilities() ([]agent.Capability, error) {
	all := []agent.Capability{agent.Shell(), agent.Filesystem(), agent.Interpreter()}
	if o.dir == "" {
		return all, nil
	}
	root, err := os.OpenRoot(o.dir) // so that no link brings in another file of the host
	if err != nil {
		return nil, fmt.Errorf("--skills: %w", err)
	}
	defer func() { _ = root.Close() }() // it was only read
	skills, err := agent.Skills(root.FS())
	if err != nil {
		return nil, fmt.Errorf("--skills %s: %w", o.dir, err)
	}
	return append(all, skills), nil
}

// toolOptions say what the model of a task can call.
type toolOptions struct {
	skillOptions
	mcp      string
	codeMode bool

	// Set by read.
	own     []agent.Capability
	servers toolbox.Servers
}

func (o *toolOptions) addFlags(cmd *cobra.Command) {
	o.skillOptions.addFlags(cmd)
	cmd.Flags().BoolVar(&o.codeMode, "code-mode", false, "let the model also write programs that call its tools")
	cmd.Flags().Var(filePath{&o.mcp}, "mcp", "code mode, with the tools of the servers in a FILE of {\"mcpServers\": {...}}")
}

func (o *toolOptions) read(ctx context.Context) (err error) {
	if o.own, err = o.capabilities(); err == nil {
		o.servers, err = readServers(ctx, o.mcp)
	}
	return err
}

// open connects to the servers, which inherit no provider's variable for a model's key.
// Each must be there: a program that missed one would fail for good.
func (o *toolOptions) open(ctx context.Context, s *session) ([]agent.Capability, error) {
	if !o.codeMode && o.mcp == "" {
		return o.own, nil
	}
	config := agent.CodeModeConfig{GuestPath: os.Getenv("PADDOCK_GUEST"), Identity: identify(o.servers)}
	for name, server := range o.servers.Config {
		env := map[string]string{}
		for _, provider := range models.Providers() {
			env[provider.KeyVariable] = ""
		}
		maps.Copy(env, server.Env)
		server.Env = env
		o.servers.Config[name] = server
	}
	var accounts logins
	client := mcpclient.Connect(ctx, o.servers.Config, mcpclient.Options{Dir: o.servers.Dir, Authorize: accounts.authorize})
	s.onClose(func() error {
		client.Close()
		accounts.close()
		return nil
	})
	var missing error
	for _, server := range client.Servers() {
		if server.State() == mcpclient.NeedsLogin {
			missing = errors.Join(missing, fmt.Errorf("the MCP server %s needs a login: call it once with paddock run", server.Name))
		} else if server.State() != mcpclient.Ready {
			missing = errors.Join(missing, fmt.Errorf("the MCP server %s is not available: %w", server.Name, server.Err()))
		}
	}
	if missing != nil {
		return nil, missing
	}
	for name, err := range client.Failures() {
		warn("%s is not available: %v", name, err)
	}
	for _, t := range client.Tools() {
		tool := codemode.Tool{Name: t.Function, Aliases: t.Aliases, Description: t.Spec.Description, Idempotent: t.Idempotent}
		tool.InputSchema, tool.OutputSchema = t.Schemas()
		tool.Call = func(ctx context.Context, args script.Value) (script.Value, error) {
			result, err := t.Call(ctx, value.Raw(args))
			return script.Value(result), err
		}
		config.Tools = append(config.Tools, tool)
	}
	return append(o.own, agent.CodeMode(config)), nil
}

// identify names servers as paddock resume tells them apart. A parked task stores it, so
// it must never change for given servers.
func identify(s toolbox.Servers) string {
	var parts []string
	folder := ""
	for _, name := range slices.Sorted(maps.Keys(s.Config)) {
		parts = append(parts, name+" "+s.Config[name].Identity())
		if s.Config[name].Command != "" {
			folder = " in " + s.Dir
		}
	}
	return strings.Join(parts, ", ") + folder
}

// logins are those that the user has stored, by URL. The zero value is ready.
type logins struct {
	mu       sync.Mutex
	accounts map[string]*oauth.Account
}

func (l *logins) authorize(_ string, endpoint *url.URL) mcpclient.Authorizer {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := l.accounts[endpoint.String()]
	if account == nil {
		if account = oauth.NewAccount(endpoint, nil); account == nil {
			return nil
		} else if l.accounts == nil {
			l.accounts = map[string]*oauth.Account{}
		}
		l.accounts[endpoint.String()] = account
	}
	return account
}

func (l *logins) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, account := range l.accounts {
		account.Close()
	}
}
