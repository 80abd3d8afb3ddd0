package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
	"github.com/paddock-sandbox/paddock/internal/models"
)

// standIn is all that the provider's SDK knows as its key.
const standIn = "paddock-has-no-key-here"

// model is reached as a sandbox would reach it: through a firewall, which checks each
// address, adds the key, masks it in what comes back, and records the request.
type model struct {
	agent.Model
	gateway *egress.Gateway
	// secrets returns the key as it is now. It is nil if there is none.
	secrets func(context.Context) (egress.Secrets, error)
	blocked atomic.Pointer[egress.BlockedError]
}

// openModel returns a model whose gateway must be closed. It sends nothing.
func openModel(ctx context.Context, spec api.Model, c egress.Config, vault func(context.Context) (egress.Secrets, error)) (_ *model, err error) {
	provider, err := models.Lookup(spec.Provider)
	if err != nil {
		return nil, api.Invalid.Errorf("the model: %v", err)
	} else if spec.BaseURL == "" && spec.Secret == "" {
		return nil, api.Invalid.Errorf("the model needs a secret, unless it has a baseUrl")
	}
	base, err := url.Parse(cmp.Or(spec.BaseURL, provider.DefaultURL))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" || base.User != nil || base.RawQuery != "" || base.Fragment != "" {
		return nil, api.Invalid.Errorf("the model's baseUrl must start with http:// or https://, and have no user, password, query or fragment")
	}
	to, err := egress.RequestFor(http.MethodPost, base, nil)
	if err != nil {
		return nil, api.Invalid.Errorf("the model's baseUrl: %v", err)
	}
	m := &model{}
	config := models.Config{Provider: spec.Provider, Model: spec.Name, BaseURL: base.String(), HTTPClient: &http.Client{Transport: m}}
	if c.Policy = egress.AllowAll(); spec.Secret != "" {
		m.secrets = func(ctx context.Context) (egress.Secrets, error) {
			all, err := vault(ctx)
			if err != nil {
				return nil, err
			}
			return keyFor(all, spec.Secret, to)
		}
		if c.Secrets, err = m.secrets(ctx); err != nil {
			return nil, err
		}
		if c.Policy, err = keyPolicy(spec, to); err != nil {
			return nil, api.Invalid.Errorf("the model's baseUrl: %v", err)
		}
		config.APIKey = standIn
	}
	if m.Model, err = models.New(config); err == nil {
		m.gateway, err = egress.NewGateway(c)
	}
	if err != nil {
		return nil, api.Invalid.Errorf("the model: %v", err)
	}
	return m, nil
}

// keyPolicy allows only the model's host, and adds the key as its provider takes it.
func keyPolicy(spec api.Model, to egress.Request) (egress.Policy, error) {
	type object = map[string]any
	key := "${secret:" + spec.Secret + "}"
	headers := object{"Authorization": "Bearer " + key}
	if spec.Provider == "anthropic" {
		headers = object{"X-Api-Key": key}
	}
	rules := []any{object{"transform": []any{object{"headers": headers}}}}
	policy, _ := json.Marshal(object{"allow": object{fmt.Sprintf("%s:%d", to.Host, to.Port): rules}}) // It is only text.
	return egress.ParsePolicy(policy)
}

// keyFor picks the secret that may go to a model. The gateway judges that too, but in
// the words of a policy.
func keyFor(all egress.Secrets, name string, to egress.Request) (egress.Secrets, error) {
	secret, ok := all[name]
	domains, err := hostname.ParseSet(secret.Domains)
	switch {
	case !ok: // The name is not quoted, as it may be the key itself.
		return nil, api.Invalid.Errorf("the model's secret is not the name of one that the tenant has")
	case secret.Ask:
		return nil, api.Forbidden.Errorf("the secret %s needs approval for each use, so it cannot be a model's key", name)
	case to.Protocol != egress.ProtocolHTTPS:
		return nil, api.Forbidden.Errorf("the secret %s is sent only over https", name)
	case err != nil || !domains.Has(to.Host, to.Port):
		return nil, api.Forbidden.Errorf("the domains of the secret %s do not cover %.300s", name, to.Host)
	}
	return egress.Secrets{name: secret}, nil
}

// Respond uses the secret as it is now, and does not have a refusal tried again.
func (m *model) Respond(ctx context.Context, req agent.Request) (agent.Response, error) {
	if m.secrets != nil {
		secrets, err := m.secrets(ctx)
		if err == nil {
			err = m.gateway.SetSecrets(secrets)
		}
		if err != nil {
			return agent.Response{}, err
		}
	}
	res, err := m.Model.Respond(ctx, req)
	if blocked := m.blocked.Swap(nil); blocked != nil && err != nil {
		return res, api.Forbidden.Errorf("the model: %v", blocked)
	}
	return res, err
}

// RoundTrip notes a refusal, whose type the SDK's errors need not keep.
func (m *model) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := m.gateway.RoundTrip(req)
	if blocked, ok := errors.AsType[*egress.BlockedError](err); ok {
		m.blocked.Store(blocked)
	}
	return res, err
}
