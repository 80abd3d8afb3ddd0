package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

const wellKnown = "/.well-known/oauth-protected-resource"

// usable keeps a remote server from pointing Paddock, or a browser, at this machine.
func (a *Account) usable(address string) bool {
	u, err := url.Parse(address)
	return err == nil && secure(u) && (!loopback(u) || loopback(a.endpoint))
}

// resource finds the server's protected resource metadata, with the scopes to ask for.
func (a *Account) resource(ctx context.Context, headers []string) *oauthex.ProtectedResourceMetadata {
	var named, scope string
	challenges, _ := oauthex.ParseWWWAuthenticate(headers) // the well-known addresses remain
	for _, c := range challenges {
		if c.Scheme == "bearer" {
			named, scope = c.Params["resource_metadata"], c.Params["scope"]
		}
	}
	// The query stays out of the login URL, as it may hold a key.
	origin, path := a.endpoint.Scheme+"://"+a.endpoint.Host, a.endpoint.EscapedPath()
	bare := strings.TrimSuffix(path, "/")
	// A server without metadata is its own authorization server, as MCP had it at first.
	found := &oauthex.ProtectedResourceMetadata{Resource: origin + path, AuthorizationServers: []string{origin}}
search:
	for _, address := range []string{named, origin + wellKnown + bare, origin + wellKnown} {
		if !a.usable(address) {
			continue
		}
		for _, resource := range slices.Compact([]string{origin + path, origin + bare, origin, origin + "/"}) {
			if meta, err := oauthex.GetProtectedResourceMetadata(ctx, address, resource, nil); err == nil && meta != nil && len(meta.AuthorizationServers) > 0 {
				found = meta
				break search
			}
		}
	}
	if scope != "" {
		found.ScopesSupported = strings.Fields(scope)
	}
	return found
}

// prepare finds the authorization server, registers with it, and makes the login URL.
func (a *Account) prepare(ctx context.Context, challenges []string, address string) (p pending, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resource := a.resource(ctx, challenges)
	issuer := resource.AuthorizationServers[0]
	errInsecure := errors.New("its authorization server must use https, or be on loopback as the server is")
	if !a.usable(issuer) {
		return p, errInsecure
	}
	meta, err := auth.GetAuthServerMetadata(ctx, strings.TrimSuffix(issuer, "/"), nil)
	switch {
	case err != nil:
		return p, fmt.Errorf("reading its authorization server's metadata: %w", err)
	case meta == nil || meta.RegistrationEndpoint == "":
		return p, errors.New(`it offers no OAuth login with dynamic client registration: put a token in its "headers"`)
	case !slices.Contains(meta.CodeChallengeMethodsSupported, "S256"):
		return p, errors.New("its authorization server lacks PKCE with S256")
	case !a.usable(meta.AuthorizationEndpoint) || !a.usable(meta.TokenEndpoint) || !a.usable(meta.RegistrationEndpoint):
		return p, errInsecure
	}

	scopes := resource.ScopesSupported
	if len(scopes) > 0 && slices.Contains(meta.ScopesSupported, "offline_access") && !slices.Contains(scopes, "offline_access") {
		scopes = append(scopes, "offline_access")
	}
	method := "none"
	if offered := meta.TokenEndpointAuthMethodsSupported; len(offered) > 0 && !slices.Contains(offered, method) {
		if method = "client_secret_basic"; !slices.Contains(offered, method) {
			method = "client_secret_post"
		}
	}
	p = pending{
		Address: address, State: rand.Text(), Verifier: oauth2.GenerateVerifier(), Expires: time.Now().Add(flowLife),
		Issuer: meta.Issuer, NamesIssuer: meta.AuthorizationResponseIssParameterSupported,
	}
	registered, err := oauthex.RegisterClient(ctx, meta.RegistrationEndpoint, &oauthex.ClientRegistrationMetadata{
		ClientName: "Paddock", ApplicationType: "native", RedirectURIs: []string{p.redirect()}, TokenEndpointAuthMethod: method,
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, Scope: strings.Join(scopes, " "),
	}, direct)
	if err != nil { // its text may quote the response, and so a client secret
		return p, errors.New("its authorization server did not register Paddock as a client")
	}
	p.Client = client{
		ID: registered.ClientID, Secret: registered.ClientSecret, TokenURL: meta.TokenEndpoint, Resource: resource.Resource,
		Basic: cmp.Or(registered.TokenEndpointAuthMethod, method) == "client_secret_basic",
	}
	config := p.config()
	config.Endpoint.AuthURL, config.Scopes = meta.AuthorizationEndpoint, scopes
	p.URL = config.AuthCodeURL(p.State, oauth2.S256ChallengeOption(p.Verifier), oauth2.SetAuthURLParam("resource", resource.Resource))
	if len(p.URL) > maxURL || strings.ContainsFunc(p.URL, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return p, errors.New("its login URL is too long, or not plain ASCII")
	}
	return p, nil
}
