package envd

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// codeContext is an interpreter, which starts when it is needed.
type codeContext struct {
	e2bwire.Context
	mu      sync.Mutex
	running *sandbox.Interpreter
	removed bool
}

// contextTable has a default context for each language, whose id is the language's name.
type contextTable struct {
	mu  sync.Mutex
	all []*codeContext
}

const maxContexts = 16

// with calls work on the contexts, while no other does.
func (t *contextTable) with(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.all == nil {
		for _, language := range []sandbox.Language{sandbox.Python, sandbox.JavaScript} {
			t.all = append(t.all, &codeContext{Context: e2bwire.Context{ID: string(language), Language: string(language), Cwd: Home}})
		}
	}
	work()
}

func noContext(id string) error { return api.NotFound.Errorf("there is no context %.80q", id) }

func (t *contextTable) find(id string) (x *codeContext, err error) {
	t.with(func() {
		if i := slices.IndexFunc(t.all, func(x *codeContext) bool { return x.ID == id }); i >= 0 {
			x = t.all[i]
		} else {
			err = noContext(id)
		}
	})
	return x, err
}

func languageOf(name string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "", "python":
		return string(sandbox.Python), nil
	case "js", "javascript":
		return string(sandbox.JavaScript), nil
	}
	return "", api.Invalid.Errorf("Paddock does not serve the language %.40q, only python and javascript: run it with commands.run", name)
}

func (c *Call) interpreter(x *codeContext) (*sandbox.Interpreter, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.removed {
		return nil, noContext(x.ID)
	} else if x.running != nil {
		return x.running, nil
	}
	user, err := c.account("")
	if err != nil {
		return nil, err
	}
	x.running, err = c.Sandbox.Interpreter(c.ctx(), sandbox.InterpreterConfig{
		Language: sandbox.Language(x.Language), Dir: user.resolve(x.Cwd), User: user.name, Env: c.env(user), Charts: true,
	})
	return x.running, err
}

// reset ends a context's interpreter, and perhaps the context. A default one stays.
func (t *contextTable) reset(x *codeContext, remove bool) {
	if remove = remove && x.ID != x.Language; remove {
		t.with(func() { t.all = slices.DeleteFunc(t.all, func(other *codeContext) bool { return other == x }) })
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.running != nil {
		_ = x.running.Close() // It never fails.
	}
	x.running, x.removed = nil, x.removed || remove
}

func (c *Call) listContexts() error {
	var all []e2bwire.Context
	t := &c.State.contexts
	t.with(func() {
		for _, x := range t.all {
			all = append(all, x.Context)
		}
	})
	return route.WriteJSON(c.W, http.StatusOK, all)
}

func (c *Call) createContext() (err error) {
	x, t := new(codeContext), &c.State.contexts
	if err := answer.Read(c.R, &x.Context, false); err != nil {
		return err
	} else if x.Language, err = languageOf(x.Language); err != nil {
		return err
	} else if len(x.Cwd) > fstree.MaxPath {
		return errLongCwd
	}
	x.ID, x.Cwd = strings.ToLower(rand.Text()), cmp.Or(x.Cwd, Home)
	t.with(func() {
		if len(t.all) < maxContexts {
			t.all = append(t.all, x)
		} else {
			err = api.Limit.Errorf("a sandbox may have %d contexts: remove one first", maxContexts)
		}
	})
	if err == nil {
		_, err = c.interpreter(x)
	}
	if err != nil {
		t.reset(x, true)
		return err
	}
	return route.WriteJSON(c.W, http.StatusOK, x.Context)
}

func (c *Call) removeContext() error  { return c.resetContext(true) }
func (c *Call) restartContext() error { return c.resetContext(false) }

func (c *Call) resetContext(remove bool) error {
	x, err := c.State.contexts.find(c.R.PathValue("context"))
	if err != nil {
		return err
	}
	c.State.contexts.reset(x, remove)
	return route.WriteJSON(c.W, http.StatusOK, nil)
}
