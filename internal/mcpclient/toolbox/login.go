package toolbox

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/oauth"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

const (
	// loginName is the one function of a server that lists no tools before a login.
	loginName   = "login"
	maxStandIns = 200
	// maxAnswers stops a call that no login satisfies.
	maxAnswers = 8
)

func (b *Box) authorize(server string, endpoint *url.URL) mcpclient.Authorizer {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.accounts[server] == nil {
		account := oauth.NewAccount(endpoint, b.config.Logins)
		if account == nil {
			return nil
		}
		b.accounts[server] = account
	}
	return b.accounts[server]
}

// account returns nil for a server that cannot have a login.
func (b *Box) account(server string) *oauth.Account {
	if endpoint := b.config.Servers.Config[server].Endpoint(); endpoint != nil {
		b.authorize(server, endpoint)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accounts[server]
}

var errNoLogin = errors.New("no such server takes a login")

// LoggedIn reports whether the user has a login to the server.
func (b *Box) LoggedIn(server string) bool {
	account := b.account(server)
	return account != nil && account.LoggedIn()
}

// LoginURL is [oauth.Account.URL]. Unlike the URL in an old interruption, it works now.
func (b *Box) LoginURL(ctx context.Context, server string) (string, error) {
	if account := b.account(server); account != nil {
		return account.URL(ctx)
	}
	return "", errNoLogin
}

// LogIn is [oauth.Account.LogIn].
func (b *Box) LogIn(ctx context.Context, server string, show func(url string) error) error {
	if account := b.account(server); account != nil {
		return account.LogIn(ctx, show)
	}
	return errNoLogin
}

func loginDenied(call script.CallInfo) error {
	for _, answer := range call.Answers {
		if login, ok := approval.AsLogin(answer.Payload); ok {
			if done, _, _ := approval.Verdict(answer.Value); !done {
				return &js.Error{Name: "DeniedError", Message: "the login to " + login.Server + " was declined"}
			}
		}
	}
	return nil
}

// pauseForLogin returns the error with which a call that was turned away ends.
func (b *Box) pauseForLogin(ctx context.Context, server string) error {
	call, here := script.CallFrom(ctx)
	if !here {
		return js.Errorf("the MCP server %q needs a login, so the call was not made: log in with a run on this machine first", server)
	} else if len(call.Answers) >= maxAnswers {
		return js.Errorf("%s: the MCP server %q accepts no login", call.Function, server)
	}
	address, err := b.LoginURL(ctx, server)
	if err != nil {
		b.config.Warn("no login to %q: %v", server, err)
		return js.Errorf("%s: the MCP server %q needs a login that cannot be started, so the call was not made: Paddock's standard error says why", call.Function, server)
	}
	return approval.AskLogin(server, address)
}

func (b *Box) loginTool(s mcpclient.Status) codemode.Tool {
	name := s.Global + "." + loginName
	return codemode.Tool{
		Name: name, Idempotent: true, Call: b.standIn(s, name),
		Description: "Asks the user to log in to " + s.Global + ", whose tools can be searched for only after that.",
	}
}

// standIn takes the place of a tool that the server has not listed. It pauses for
// the login, and the resume binds the name to the real tool if there is one.
func (b *Box) standIn(s mcpclient.Status, name string) func(context.Context, script.Value) (script.Value, error) {
	return func(ctx context.Context, _ script.Value) (v script.Value, err error) {
		call, _ := script.CallFrom(ctx)
		switch err := loginDenied(call); {
		case err != nil:
			return v, err
		case s.State() == mcpclient.NeedsLogin:
			return v, b.pauseForLogin(ctx, s.Name)
		case name == s.Global+"."+loginName:
			err = v.UnmarshalJSON([]byte(`"Logged in. The server's tools can be searched for now."`))
			return v, err
		}
		return v, &js.Error{Name: "TypeError", Message: name + " is not a function: the server has no such tool. Search for its tools."}
	}
}

func globalOf(function string) string {
	global, _, _ := strings.Cut(function, ".")
	return global
}

// functions adds to an offer the stand-ins that no tool has replaced. A server
// that is down gets none, so that a resume which needs it is refused, not spent.
func (b *Box) functions(o *offer, standIns []string) script.Functions {
	functions := o.api.Functions()
	for _, name := range standIns {
		i := slices.IndexFunc(o.servers, func(s mcpclient.Status) bool { return s.Global == globalOf(name) })
		if _, real := functions[name]; real || i < 0 {
			continue
		}
		if state := o.servers[i].State(); state == mcpclient.Ready || state == mcpclient.NeedsLogin {
			functions[name] = script.Func(b.standIn(o.servers[i], name))
		}
	}
	return functions
}

const member = `\s*(?:\??\.\s*([\w$]+(?:\.[\w$]+)*)\s*\(|\??\.\s*([\w$]+)|\[\s*["'\x60]([\w$/ -]+(?:\.[\w$/ -]+)*)["'\x60]\s*\])`

// membersNamed guesses from its text which functions of a global a program calls.
// A wrong guess only offers a stand-in that nothing calls.
func membersNamed(source, global string, limit int) (names []string) {
	for _, match := range regexp.MustCompile(regexp.QuoteMeta(global)+member).FindAllStringSubmatch(source, -1) {
		name := global + "." + match[1] + match[2] + match[3]
		if len(names) < limit && len(name) <= 256 && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
