// Package anthropic provides models of the Messages API, through Anthropic's SDK.
//
// A model uses only what its [Config] says. None of the SDK's variables or profiles is
// read, not even ANTHROPIC_API_KEY, and its tracing is off.
package anthropic

import (
	"context"
	"net/http"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/modelwire"
)

// Config names a model and its server.
type Config struct {
	// Model is required.
	Model string
	// BaseURL is what comes before "/v1/messages". Empty means Anthropic's.
	BaseURL string
	// APIKey may be empty for any server but Anthropic's. It appears in no error.
	APIKey string
	// HTTPClient is copied, and follows no redirect. Nil connects directly: for the
	// environment's proxy, pass [http.DefaultClient].
	HTTPClient *http.Client
	// Extra sets top-level fields of each request, as in {"thinking": {"type": "adaptive"}}.
	// A nil value removes one. Fields that hold the conversation or a limit are refused.
	Extra map[string]any
}

// New returns a model that is safe for concurrent use. It asks for the prompt to be cached,
// and keeps thinking in the conversation. A request with no limit gets 32,000 tokens.
func New(cfg Config) (agent.Model, error) {
	e, err := modelwire.New("anthropic", modelwire.AnthropicURL, modelwire.Config(cfg))
	if err != nil {
		return nil, err
	}
	// The SDK's client, which would add the options of the environment, is never made.
	service := sdk.NewMessageService(append(modelwire.Options(e, option.WithAPIKey, option.WithJSONSet, option.WithJSONDel),
		option.WithBaseURL(e.BaseURL), option.WithHTTPClient(e), option.WithMaxRetries(0), option.WithoutOpenTelemetry())...)
	return &modelwire.Model{Endpoint: e, Send: func(ctx context.Context, req modelwire.Request) (modelwire.Reply, error) {
		stream := service.NewStreaming(ctx, messageParams(e.Model, req))
		defer func() { _ = stream.Close() }()
		return receive(stream, req.OnText)
	}}, nil
}
