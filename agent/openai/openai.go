// Package openai provides models through OpenAI's SDK: [New] for the Responses API, and
// [NewChat] for servers of chat completions, such as llama.cpp, Ollama and vLLM.
//
// A model uses only what its [Config] says. None of the SDK's variables is read, not
// even OPENAI_API_KEY.
package openai

import (
	"encoding/base64"
	"errors"
	"net/http"

	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/modelwire"
)

// Config names a model and its server.
type Config struct {
	// Model is required.
	Model string
	// BaseURL usually ends in "/v1". Empty means OpenAI's.
	BaseURL string
	// APIKey may be empty for any server but OpenAI's. It appears in no error.
	APIKey string
	// HTTPClient is copied, and follows no redirect. Nil connects directly: for the
	// environment's proxy, pass [http.DefaultClient].
	HTTPClient *http.Client
	// Extra sets top-level fields of each request, as in {"reasoning": {"effort": "high"}}.
	// A nil value removes one. Fields that hold the conversation or a limit are refused.
	Extra map[string]any
}

// connect returns the options of a service. The SDK's client, which would add those of
// the environment, is never made.
func connect(protocol string, cfg Config) (*modelwire.Endpoint, []option.RequestOption, error) {
	e, err := modelwire.New(protocol, modelwire.OpenAIURL, modelwire.Config(cfg))
	if err != nil {
		return nil, nil, err
	}
	return e, append(modelwire.Options(e, option.WithAPIKey, option.WithJSONSet, option.WithJSONDel),
		option.WithBaseURL(e.BaseURL), option.WithHTTPClient(e), option.WithMaxRetries(0)), nil
}

// unfinished is the failure of a stream that has stopped early, with err or without.
func unfinished(err error) error {
	if event, ok := errors.AsType[*ssestream.StreamError](err); ok {
		return modelwire.Reported(string(event.Event.Data))
	} else if err != nil {
		return err
	}
	return modelwire.ErrCut
}

func dataURL(image agent.Image) string {
	return "data:" + image.MIMEType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}
