package runs

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/mcpclient/oauth"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// login is a sealed record of one tenant's login to an MCP server.
type login struct {
	st           *state.State
	tenant, name string
}

func (s *Service) logins(tenant string) oauth.Records {
	return func(name string) oauth.Record { return login{s.st, tenant, name} }
}

func (l login) purpose() string { return "login 1 " + l.tenant + " " + l.name }

func (l login) Read(dst any) error {
	var sealed []byte
	if err := l.st.Get(context.Background(), []any{&sealed}, `SELECT body FROM paddock_logins WHERE tenant = $1 AND name = $2`, l.tenant, l.name); err != nil {
		return err
	}
	return l.st.Unseal(sealed, l.purpose(), dst)
}

func (l login) Write(v any) error {
	sealed, err := l.st.Seal(v, l.purpose())
	if err == nil {
		_, err = l.st.Exec(context.Background(), `INSERT INTO paddock_logins (tenant, name, body) VALUES ($1, $2, $3)
			ON CONFLICT (tenant, name) DO UPDATE SET body = excluded.body`, l.tenant, l.name, sealed)
	}
	return err
}

func (l login) Remove() {
	_, _ = l.st.Exec(context.Background(), `DELETE FROM paddock_logins WHERE tenant = $1 AND name = $2`, l.tenant, l.name) // A login replaces it.
}
