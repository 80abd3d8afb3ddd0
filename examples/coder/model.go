package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/agent/anthropic"
	"github.com/paddock-sandbox/paddock/agent/openai"
)

var (
	provider  = flag.String("provider", "", "openai, openai-chat or anthropic")
	modelName = flag.String("model", "", "the model's name")
	baseURL   = flag.String("base-url", "", "the model's server, if not the provider's")
)

// newModel reads the key here on the host. The sandbox never gets it.
func newModel() (agent.Model, error) {
	c := openai.Config{Model: *modelName, BaseURL: *baseURL, APIKey: os.Getenv("OPENAI_API_KEY"), HTTPClient: http.DefaultClient}
	switch *provider {
	case "openai":
		return openai.New(c)
	case "openai-chat":
		return openai.NewChat(c)
	case "anthropic":
		return anthropic.New(anthropic.Config{Model: c.Model, BaseURL: c.BaseURL, APIKey: os.Getenv("ANTHROPIC_API_KEY"), HTTPClient: c.HTTPClient})
	}
	return nil, fmt.Errorf("-provider %q: give openai, openai-chat or anthropic", *provider)
}

// showCall quotes what the model wrote, which could otherwise steer the terminal.
func showCall(e agent.Event) {
	if e.Kind == agent.EventCall {
		fmt.Fprintf(os.Stderr, "%.100q\n", e.Call.Name+" "+e.Call.Arguments)
	}
}
