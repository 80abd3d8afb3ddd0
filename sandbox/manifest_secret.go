package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

// fetchSecret resolves a manifest's ${secret:NAME} for one server. No fetch takes a
// credential along a redirect.
func (c Config) fetchSecret(ctx context.Context, name string, server *url.URL) (string, error) {
	if c.Fetch.Secret != nil {
		return c.Fetch.Secret(ctx, name, server.Hostname())
	}
	secret, ok := c.Egress.Secrets[name]
	switch {
	case !ok:
		return "", errors.New("it was not given")
	case secret.Ask:
		return "", fmt.Errorf("%w: each use needs approval, which a manifest cannot ask for", fs.ErrPermission)
	case secret.Domains == nil:
		return secret.Value, nil
	}
	domains, err := hostname.ParseSet(secret.Domains)
	if err != nil {
		return "", err
	}
	port, err := strconv.ParseUint(cmp.Or(server.Port(), "443"), 10, 16)
	if err != nil || port == 0 || server.Scheme != "https" || !domains.Has(server.Hostname(), uint16(port)) {
		return "", fmt.Errorf("%w: it may go only to [%s], over TLS, and not to %s://%s", fs.ErrPermission, strings.Join(secret.Domains, ", "), server.Scheme, server.Host)
	}
	return secret.Value, nil
}
