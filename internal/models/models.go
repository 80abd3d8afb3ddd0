// Package models makes a model from the name of its provider, for the command line and
// the server.
package models

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/agent/anthropic"
	"github.com/paddock-sandbox/paddock/agent/openai"
	"github.com/paddock-sandbox/paddock/internal/modelwire"
)

// Provider is a protocol, with its usual settings.
type Provider struct {
	Name string
	// KeyVariable is where users keep its key. This package does not read it.
	KeyVariable string
	// DefaultURL stands for an empty BaseURL, and is the only place that needs a key.
	DefaultURL string
}

// Providers lists them all.
func Providers() []Provider {
	return []Provider{
		{"openai", "OPENAI_API_KEY", modelwire.OpenAIURL},
		{"openai-chat", "OPENAI_API_KEY", modelwire.OpenAIURL},
		{"anthropic", "ANTHROPIC_API_KEY", modelwire.AnthropicURL},
	}
}

// Lookup returns the named provider, or an error that lists them.
func Lookup(name string) (Provider, error) {
	var names []string
	for _, p := range Providers() {
		if p.Name == name {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return Provider{}, fmt.Errorf("unknown provider %q: use one of %s", name, strings.Join(names, ", "))
}

// Config is all that a model is made from: nothing comes from the environment.
type Config struct {
	Provider string
	Model    string
	BaseURL  string
	// APIKey may be empty if BaseURL is set.
	APIKey string
	// HTTPClient is copied, and follows no redirect. Nil connects directly, with no proxy.
	HTTPClient *http.Client
	// Extra sets top-level fields of each request's body.
	Extra map[string]any
}

// New checks cfg and returns its model. It makes no request.
func New(cfg Config) (agent.Model, error) {
	if _, err := Lookup(cfg.Provider); err != nil {
		return nil, err
	}
	common := modelwire.Config{Model: cfg.Model, BaseURL: cfg.BaseURL, APIKey: cfg.APIKey, HTTPClient: cfg.HTTPClient, Extra: cfg.Extra}
	switch cfg.Provider {
	case "anthropic":
		return anthropic.New(anthropic.Config(common))
	case "openai-chat":
		return openai.NewChat(openai.Config(common))
	}
	return openai.New(openai.Config(common))
}
