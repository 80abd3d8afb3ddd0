package client

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// CreateKey returns a new key, which is never shown again.
func (c *Client) CreateKey(ctx context.Context, key api.NewKey) (api.Key, error) {
	return call[api.Key](ctx, c, http.MethodPost, at("keys"), key)
}

// Keys lists the keys that the caller manages.
func (c *Client) Keys(ctx context.Context) ([]api.Key, error) {
	return list[api.Key](ctx, c, at("keys"))
}

// DeleteKey revokes a key.
func (c *Client) DeleteKey(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, at("keys", id), nil)
}

// SetSecret makes or replaces a secret.
func (c *Client) SetSecret(ctx context.Context, name string, secret api.NewSecret) error {
	return c.do(ctx, http.MethodPut, at("secrets", name), secret)
}

// Secrets lists the tenant's secrets.
func (c *Client) Secrets(ctx context.Context) ([]api.Secret, error) {
	return list[api.Secret](ctx, c, at("secrets"))
}

// DeleteSecret removes a secret.
func (c *Client) DeleteSecret(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, at("secrets", name), nil)
}
