package toolbox

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/mcpclient"
)

const (
	// startUp is for how long after Open a search waits for all servers.
	startUp = 5 * time.Second
	// glance is how long a server that has failed can hold up a search, or, if it
	// hung, a program that names it.
	glance = time.Second
	// rest is the least time between attempts at a server that nobody names.
	rest = 2 * time.Second
)

// interest is how likely a program or a query is to need a server.
type interest int

const (
	none  interest = iota
	maybe          // worth a brief wait
	sure           // worth a whole attempt to connect
)

var word = regexp.MustCompile(`([\pL\pN_$]+)(\s*(?:\??\.|\[))?`)

// interestOf judges by a program's text, in which a word with no member after it
// is more often a variable or part of a string than a server.
func interestOf(source string) func(global string) interest {
	words := map[string]interest{}
	for _, match := range word.FindAllStringSubmatch(source, -1) {
		if words[match[1]] = max(words[match[1]], maybe); match[2] != "" {
			words[match[1]] = sure
		}
	}
	return func(global string) interest { return max(words[global], min(words["globalThis"], maybe)) }
}

func hung(s mcpclient.Status) bool { return errors.Is(s.Err(), context.DeadlineExceeded) }

// await tries again, in the background, every server that is not ready. It waits
// for each as long as the interest in it warrants.
func (b *Box) await(ctx context.Context, interestIn func(global string) interest) {
	var waits []func()
	for _, s := range b.client.Servers() {
		state, need, pause := s.State(), interestIn(s.Global), rest
		switch {
		case state == mcpclient.Ready, state == mcpclient.Down && b.settled:
			continue
		case state == mcpclient.NeedsLogin && !b.LoggedIn(s.Name):
			continue
		case need == sure, state == mcpclient.NeedsLogin:
			pause = 0
		}
		done := b.client.Reach(s, pause)
		var enough <-chan time.Time
		switch {
		case need == sure && !hung(s):
		case need == maybe && state == mcpclient.Connecting:
			enough = time.After(time.Until(b.opened.Add(startUp)))
		case need == sure, need == maybe && !hung(s):
			enough = time.After(glance)
		default:
			continue
		}
		waits = append(waits, func() {
			select {
			case <-done:
			case <-enough:
			case <-ctx.Done():
			}
		})
	}
	for _, wait := range waits {
		wait()
	}
}

// Search returns, for a model, the declarations that match query, and the
// servers whose tools it could not look at.
func (b *Box) Search(ctx context.Context, query string) string {
	mentioned := interestOf(query)
	b.await(ctx, func(global string) interest { return min(mentioned(global)+1, sure) })
	o := b.offer()
	return strings.TrimSpace(o.api.Search(query, 0) + "\n\n" + missing(o.servers, func(string) bool { return true }))
}

// Declarations returns those of the servers that are ready after a brief wait.
func (b *Box) Declarations(ctx context.Context) string {
	b.await(ctx, func(string) interest { return maybe })
	return b.offer().api.Declarations()
}

// Missing tells a model which of the servers that source names have no tools
// just now. It is empty if there are none.
func (b *Box) Missing(source string) string {
	servers := b.client.Servers()
	if !slices.ContainsFunc(servers, func(s mcpclient.Status) bool { return s.State() != mcpclient.Ready }) {
		return ""
	}
	interestIn := interestOf(source)
	return missing(servers, func(global string) bool { return interestIn(global) != none })
}

// missing leaves out the servers' errors, which may quote secrets.
func missing(servers []mcpclient.Status, wanted func(global string) bool) string {
	byState := map[mcpclient.State][]string{}
	for _, s := range servers {
		if wanted(s.Global) {
			byState[s.State()] = append(byState[s.State()], s.Global)
		}
	}
	var lines []string
	tell := func(state mcpclient.State, format string) {
		if globals := byState[state]; len(globals) > 0 {
			lines = append(lines, fmt.Sprintf(format, strings.Join(globals, ", ")))
		}
	}
	tell(mcpclient.Connecting, "Servers that are not available yet, as they have not answered: %s. Try again shortly.")
	tell(mcpclient.Down, "Servers that are not available, being down or silent: %s. They are tried again at each use.")
	tell(mcpclient.NeedsLogin, "Servers that list their tools only after a login: %s. Execute `await NAME."+loginName+"()`, then search again.")
	return strings.Join(lines, "\n")
}
