package manifest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const maxGitOutput = 1 << 20

// git runs the host's git, 2.31 or later, on one bare repository.
type git struct {
	home, dir string
	env       []string
	settings  [][2]string // they go by the environment, where other users cannot read them
}

// newGit returns a git that knows nothing of the host's configuration, and can reach nothing.
func newGit(home string) *git {
	g := &git{home: home, dir: filepath.Join(home, "repository"), settings: [][2]string{
		{"core.hooksPath", os.DevNull}, {"core.fsmonitor", "false"}, {"core.askPass", ""}, {"credential.interactive", "false"},
		{"fetch.unpackLimit", "1"}, {"fetch.writeCommitGraph", "false"}, {"fetch.bundleURI", ""}, {"maintenance.auto", "false"},
	}}
	g.env = append(hostVariables(func(name string) bool { return name == "PATH" || name == "SYSTEMROOT" || name == "GIT_EXEC_PATH" }),
		"HOME="+home, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=none")
	return g
}

// hostVariables returns those that are wanted, by their names in upper case.
func hostVariables(wanted func(name string) bool) []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !wanted(strings.ToUpper(name))
	})
}

// credentialHelper answers git from the environment.
const credentialHelper = `!f() { printf 'username=%s\npassword=%s\n' "$PADDOCK_GIT_USERNAME" "$PADDOCK_GIT_TOKEN"; }; f`

// remote returns a git that can reach the server at host.
func (g *git) remote(protocol, host string, credentials map[string]string, ambient bool) (*git, error) {
	r := &git{home: g.home, dir: g.dir, settings: slices.Clone(g.settings)}
	protocols := protocol
	if protocol == "http" {
		protocols += ":https"
	}
	if ambient {
		// Other GIT_ variables choose a repository, as in a hook, or ask for traces.
		r.env = hostVariables(func(name string) bool {
			return !strings.HasPrefix(name, "GIT_") || strings.HasPrefix(name, "GIT_SSH") || strings.HasPrefix(name, "GIT_SSL_") ||
				slices.Contains([]string{"GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}, name)
		})
		protocols += ":https:ssh" // for the user's insteadOf rules
	} else {
		r.env = append(hostVariables(func(name string) bool {
			return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "SSL_CERT_") || strings.HasPrefix(name, "GIT_SSL_CA")
		}), g.env...)
	}
	r.env = append(r.env, "GIT_ALLOW_PROTOCOL="+protocols)

	user, token := credentials["username"], credentials["token"]
	if !printable(user + token) {
		return nil, errors.New("the username or token has a control character")
	}
	// Unlike a header, a helper is bound to one server, and does not follow a redirect.
	scope := "credential." + protocol + "://" + host
	if token != "" {
		user = cmp.Or(user, "x-access-token")
		r.settings = append(r.settings, [2]string{"credential.helper", ""}) // so that none of the host's stores it
	}
	if user != "" {
		r.settings = append(r.settings, [2]string{scope + ".username", user}, [2]string{scope + ".helper", credentialHelper})
		r.env = append(r.env, "PADDOCK_GIT_USERNAME="+user, "PADDOCK_GIT_TOKEN="+token)
	}
	return r, nil
}

// through sends every connection through a proxy.
func (g *git) through(proxy, address string) {
	g.settings = append(g.settings, [2]string{"http.proxy", proxy}, [2]string{"http." + address + ".proxy", proxy}, [2]string{"http.proxyAuthMethod", "basic"})
	protocols := "http:https"
	if strings.HasPrefix(address, "https:") {
		protocols = "https"
	} else if !strings.HasPrefix(address, "http:") {
		protocols = "file"
	}
	g.env = append(g.env, "no_proxy=", "NO_PROXY=", "GIT_ALLOW_PROTOCOL="+protocols)
}

// run gives a command's output to read, and ends the command if that fails.
func (g *git) run(ctx context.Context, input io.Reader, read func(*bufio.Reader) error, args ...string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = append(slices.Clone(g.env), "GIT_DIR="+g.dir, "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never",
		"GIT_LITERAL_PATHSPECS=1", "GIT_NO_REPLACE_OBJECTS=1", "LC_ALL=C", fmt.Sprint("GIT_CONFIG_COUNT=", len(g.settings)))
	for i, setting := range g.settings {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, setting[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, setting[1]))
	}
	var complaint tail
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = g.home, input, &complaint, time.Second
	detach(cmd)
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("git_repo needs git on the host: %w", err)
	}
	if err = read(bufio.NewReaderSize(output, 64<<10)); err != nil {
		cancel()
	}
	// An ssh that stays to share its connection keeps the pipe open, which is no failure.
	if exit := cmd.Wait(); exit != nil && !errors.Is(exit, exec.ErrWaitDelay) && (err == nil || errors.Is(err, io.EOF)) {
		return fmt.Errorf("git %s: %s", args[0], cmp.Or(complaint.String(), exit.Error()))
	}
	return err
}

func (g *git) output(ctx context.Context, args ...string) (string, error) {
	var text []byte
	err := g.run(ctx, nil, func(r *bufio.Reader) (err error) {
		if text, err = io.ReadAll(io.LimitReader(r, maxGitOutput)); len(text) == maxGitOutput {
			return fmt.Errorf("git %s printed over %d bytes", args[0], maxGitOutput)
		}
		return err
	}, args...)
	return strings.TrimSpace(string(text)), err
}

// tail keeps the end of git's messages, which the server can fill.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-2000):]
	return len(p), nil
}

// String is one line without control characters.
func (t tail) String() string {
	words := strings.FieldsFunc(string(t), func(r rune) bool { return r == ' ' || !printable(string(r)) })
	text := strings.Join(words, " ")
	if strings.Contains(text, "terminal prompts disabled") {
		return `the repository is private or does not exist: give a "token" for a private one`
	}
	return strings.TrimPrefix(text, "fatal: ")
}
