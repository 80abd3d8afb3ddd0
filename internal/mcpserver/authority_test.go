package mcpserver

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// authority is an OAuth authorization server, with a bank that takes its tokens.
// Its user consents at once. It checks all that the flow requires of a client.
type authority struct {
	*httptest.Server
	t    *testing.T
	bank *backend

	mu              sync.Mutex
	public          bool   // the bank lists its tools to anyone
	down            bool   // the token endpoint fails
	metadata        object // replaces fields of the metadata
	clients         map[string]string
	codes           map[string]url.Values
	access, refresh map[string]bool
	refreshes       int
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, clients: map[string]string{}, codes: map[string]url.Values{}, access: map[string]bool{}, refresh: map[string]bool{}}
	a.Server = httptest.NewServer(a)
	t.Cleanup(a.Close)
	a.bank = newBackend(t, a.gate)
	return a
}

func (a *authority) with(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (a *authority) resource() string { return a.bank.URL + "/mcp" }

func (a *authority) site() site {
	return newSite(a.t, object{"bank": object{"url": a.resource() + "?key=hush"}})
}

func respond(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (a *authority) gate(w http.ResponseWriter, r *http.Request) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.URL.Path == "/metadata" {
		respond(w, 200, object{"resource": a.resource(), "authorization_servers": []string{a.URL}})
		return false
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if a.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] || a.public && !bytes.Contains(body, []byte("tools/call")) {
		return true
	}
	w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+a.bank.URL+`/metadata", scope="pay"`)
	http.Error(w, "refused: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	return false
}

func (a *authority) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Header.Get("Authorization") != "" {
		a.t.Errorf("%s was sent a credential", r.URL.Path)
	}
	switch r.URL.Path {
	case "/.well-known/oauth-authorization-server":
		metadata := object{
			"issuer": a.URL, "authorization_endpoint": a.URL + "/authorize", "token_endpoint": a.URL + "/token", "registration_endpoint": a.URL + "/register",
			"code_challenge_methods_supported": []string{"S256"}, "authorization_response_iss_parameter_supported": true,
		}
		maps.Copy(metadata, a.metadata)
		respond(w, 200, metadata)
	case "/register":
		var client struct {
			Redirects []string `json:"redirect_uris"`
		}
		if json.NewDecoder(r.Body).Decode(&client) != nil || len(client.Redirects) != 1 || !strings.HasPrefix(client.Redirects[0], "http://127.0.0.1:") {
			respond(w, 400, object{"error": "invalid_redirect_uri"})
			return
		}
		id := rand.Text()
		a.clients[id] = client.Redirects[0]
		respond(w, 201, object{"client_id": id, "redirect_uris": client.Redirects})
	case "/authorize":
		q, code := r.URL.Query(), rand.Text()
		if q.Get("redirect_uri") != a.clients[q.Get("client_id")] || q.Get("code_challenge_method") != "S256" ||
			q.Get("resource") != a.resource() || q.Get("scope") != "pay" || q.Get("state") == "" {
			respond(w, 400, object{"error": "invalid_request"})
			return
		}
		a.codes[code] = q
		http.Redirect(w, r, q.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": q["state"], "iss": {a.URL}}.Encode(), http.StatusFound)
	case "/token":
		a.token(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (a *authority) token(w http.ResponseWriter, r *http.Request) {
	if a.down {
		http.Error(w, "hush", http.StatusServiceUnavailable)
		return
	}
	get, valid := r.PostFormValue, false
	switch get("grant_type") {
	case "authorization_code":
		asked := a.codes[get("code")]
		valid = oauth2.S256ChallengeFromVerifier(get("code_verifier")) == asked.Get("code_challenge") &&
			get("client_id") == asked.Get("client_id") && get("redirect_uri") == asked.Get("redirect_uri")
		delete(a.codes, get("code"))
	case "refresh_token":
		valid = a.refresh[get("refresh_token")] && a.clients[get("client_id")] != ""
		delete(a.refresh, get("refresh_token"))
		a.refreshes++
	}
	if !valid || get("resource") != a.resource() {
		respond(w, 400, object{"error": "invalid_grant", "error_description": "hush"})
		return
	}
	access, refresh := "hush"+rand.Text(), "hush"+rand.Text()
	a.access[access], a.refresh[refresh] = true, true
	respond(w, 200, object{"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600})
}

// browse opens a URL as the person would, and expects the last page's status.
func browse(t *testing.T, address string, status int) {
	t.Helper()
	req, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil || fetch(t, req) != status {
		t.Errorf("%q did not end with the status %d", address, status)
	}
}
