package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/internal/models"
)

// modelOptions choose a model. No flag takes its key, which others could read there.
type modelOptions struct {
	config models.Config
	secret string // on a server
}

func (o *modelOptions) addFlags(cmd *cobra.Command) {
	var names []string
	for _, p := range models.Providers() {
		names = append(names, p.Name)
	}
	cmd.Flags().Var(choice{&o.config.Provider, names}, "provider", "the model's protocol: "+strings.Join(names, ", "))
	cmd.Flags().StringVar(&o.config.Model, "model", "", "the `NAME` of the model")
	cmd.Flags().StringVar(&o.config.BaseURL, "base-url", "", "find the model at `URL`, such as http://localhost:11434/v1 (default: the provider's)")
	cmd.Flags().StringVar(&o.secret, "model-secret", "", "on a server, the `NAME` of the tenant's secret with the key (default: the provider's variable, or with --base-url none)")
}

func (o *modelOptions) open() (agent.Model, error) {
	provider, err := models.Lookup(o.config.Provider)
	if err != nil {
		return nil, err
	}
	c := o.config
	c.APIKey = strings.TrimSpace(os.Getenv(provider.KeyVariable))
	switch {
	case o.secret != "":
		return nil, errors.New("--model-secret is for a server: here the key comes from " + provider.KeyVariable)
	case c.BaseURL == "" && c.APIKey == "":
		return nil, fmt.Errorf("the provider %s needs a key in %s, or a server of your own in --base-url", provider.Name, provider.KeyVariable)
	}
	c.HTTPClient = new(http.Client) // which heeds HTTPS_PROXY
	if base, err := url.Parse(c.BaseURL); err == nil && base.Scheme == "http" && base.Host != "" && c.APIKey != "" {
		if c.HTTPClient.Transport, err = client.Transport(base, allowHTTP()); err != nil {
			return nil, fmt.Errorf("--base-url: %w: unset %s, use https, or set PADDOCK_ALLOW_HTTP=1 if you trust the network", err, provider.KeyVariable)
		}
	}
	return models.New(c)
}

// forServer only names a key: that of this machine is never sent.
func (o *modelOptions) forServer() api.Model {
	m := api.Model{Provider: o.config.Provider, Name: o.config.Model, BaseURL: o.config.BaseURL, Secret: o.secret}
	if provider, err := models.Lookup(m.Provider); err == nil && m.BaseURL == "" && m.Secret == "" {
		m.Secret = provider.KeyVariable
	}
	return m
}
