package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/document"
)

// Access is what a manifest may use of the host. The zero value gives it no file,
// variable, credential or secret. What it refuses matches [fs.ErrPermission].
type Access struct {
	// Paths allows local files and folders, local repositories and key files.
	Paths bool
	// Credentials lets entries that bring none use the host's: its cloud credentials
	// and instance identity, git configuration and ssh keys.
	Credentials bool
	// Env resolves ${env:NAME}. Pass [os.LookupEnv] for the host's environment.
	Env func(name string) (string, bool)
	// Secret resolves ${secret:NAME} for use with the server at that scheme and host, and
	// no other. Amazon's own S3 goes by s3.amazonaws.com, whatever the bucket and region.
	Secret func(ctx context.Context, name string, server *url.URL) (string, error)
	// Dial, if set, makes every connection to a repository or bucket, and so can refuse
	// addresses. Repositories must then use http or https. Nil connects to anything.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A refusal says what Access does not allow.
type refusal string

func (r refusal) Error() string      { return string(r) + " is not allowed here" }
func (refusal) Is(target error) bool { return target == fs.ErrPermission }

// referencePattern also matches what is malformed, and the escape $${env:...}.
var referencePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(\$?)\$\{(env|secret):(?:([\w.-]+)\})?`)
})

// reference reads a value that is one reference and nothing else.
func reference(value string) (from, name string, ok bool) {
	m := referencePattern().FindStringSubmatch(value)
	if m == nil || m[0] != value || m[1] != "" || m[3] == "" {
		return "", "", false
	}
	return m[2], m[3], true
}

func checkReferences(n *document.Node, value string, r role) error {
	_, _, whole := reference(value)
	switch {
	case r < identity && referencePattern().MatchString(value):
		return n.Errorf("references work only in credentials and in the environment")
	case r >= identity && !whole && strings.Contains(value, "${"):
		return n.Errorf("a reference is the whole value, and reads ${secret:NAME} or ${env:NAME}")
	}
	return nil
}

// resolve returns a credential for a server.
func (a Access) resolve(ctx context.Context, value string, server *url.URL) (string, error) {
	from, name, ok := reference(value)
	var err error
	switch {
	case !ok:
		return value, nil
	case from == "env":
		value, err = a.variable(name)
	case a.Secret == nil:
		err = refusal("the secret " + name)
	default:
		if value, err = a.Secret(ctx, name, server); err != nil {
			err = fmt.Errorf("the secret %s: %w", name, err)
		}
	}
	// An empty credential would mean "use the host's".
	if value = strings.TrimSpace(value); err == nil && value == "" {
		err = fmt.Errorf("${%s:%s} is empty", from, name)
	}
	return value, err
}

func (a Access) variable(name string) (string, error) {
	if a.Env == nil {
		return "", refusal("the host's variable " + name)
	}
	value, ok := a.Env(name)
	if !ok {
		return "", errors.New("the host has no variable " + name)
	}
	return value, nil
}
