package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/models"
)

// modelOptions choose a model. No flag takes its key, which others could read there.
type modelOptions struct {
	config      models.Config
	keyVariable string // set by open
	cmd         *cobra.Command
}

func (o *modelOptions) addFlags(cmd *cobra.Command) {
	o.cmd = cmd
	var names []string
	for _, p := range models.Providers() {
		names = append(names, p.Name)
	}
	cmd.Flags().Var(choice{&o.config.Provider, names}, "provider", "the model's protocol: "+strings.Join(names, ", "))
	cmd.Flags().StringVar(&o.config.Model, "model", "", "the `NAME` of the model")
	cmd.Flags().StringVar(&o.config.BaseURL, "base-url", "", "find the model at `URL`, such as http://localhost:11434/v1 (default: the provider's)")
}

func (o *modelOptions) open() (agent.Model, error) {
	provider, err := models.Lookup(o.config.Provider)
	if err != nil {
		return nil, err
	}
	c := o.config
	o.keyVariable, c.APIKey = provider.KeyVariable, strings.TrimSpace(os.Getenv(provider.KeyVariable))
	switch {
	case c.BaseURL == "" && o.cmd.Flags().Changed("base-url"): // the task must not go to the provider instead
		return nil, errors.New("--base-url is empty")
	case c.BaseURL == "" && c.APIKey == "":
		return nil, fmt.Errorf("the provider %s needs a key in %s, or a server of your own in --base-url", provider.Name, provider.KeyVariable)
	}
	c.HTTPClient = new(http.Client) // which heeds HTTPS_PROXY
	return models.New(c)
}
