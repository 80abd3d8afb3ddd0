package cli

import (
	"errors"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/internal/models"
)

// Opening a model makes no request.
func TestAModelsKeyGoesInClearOnlyToLoopback(t *testing.T) {
	for _, c := range []struct {
		url, key, consent string
		want              error
	}{
		{"http://model.test/v1", "key", "", client.ErrCleartext},
		{"HTTP://192.0.2.1:8000", "key", "", client.ErrCleartext},
		{"http://model.test/v1", "key", "1", nil},
		{"http://model.test/v1", "", "", nil},
		{"https://model.test/v1", "key", "", nil},
		{"http://localhost:11434/v1", "key", "", nil},
	} {
		t.Setenv("OPENAI_API_KEY", c.key)
		t.Setenv("PADDOCK_ALLOW_HTTP", c.consent)
		o := modelOptions{config: models.Config{Provider: "openai-chat", Model: "m", BaseURL: c.url}}
		if _, err := o.open(); !errors.Is(err, c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
