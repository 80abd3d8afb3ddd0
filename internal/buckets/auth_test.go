package buckets_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
)

// echo is a server whose every object holds the request's Authorization header.
// Its first answer is a passing failure.
func echo(t *testing.T) string {
	var warm atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token" && strings.Count(r.FormValue("assertion"), ".") == 2:
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"access_token": "issued", "expires_in": 3600}`)
		case !warm.Swap(true):
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, r.Header.Get("Authorization")+r.URL.Query().Get("sig"))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestBearerTokens(t *testing.T) {
	endpoint := echo(t)
	private := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048)))})
	key := must(json.Marshal(map[string]string{"type": "service_account", "client_email": "a@b", "private_key": string(private), "token_uri": endpoint + "/token"}))
	file := filepath.Join(t.TempDir(), "key.json")
	if err := os.WriteFile(file, key, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	t.Setenv("AZURE_STORAGE_ACCOUNT", "acct")
	t.Setenv("AZURE_STORAGE_KEY", "")
	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "sig=hosts")
	for name, c := range map[string]struct {
		source objects.Source
		want   string
	}{
		"access token":    {objects.Source{Provider: objects.GCS, Token: "given"}, "Bearer given"},
		"service account": {objects.Source{Provider: objects.GCS, ServiceAccount: string(key)}, "Bearer issued"},
		"SAS token":       {objects.Source{Provider: objects.Azure, Account: "acct", Token: "?sig=given"}, "given"},
		"the host's Google token stays away from other endpoints": {objects.Source{Provider: objects.GCS, Ambient: true}, ""},
		"and so does its Azure token":                             {objects.Source{Provider: objects.Azure, Account: "acct", Ambient: true}, ""},
	} {
		if c.source.Bucket, c.source.Endpoint = "data", endpoint; c.source.Provider == objects.GCS {
			c.source.Endpoint = echo(t)
		}
		_, body, err := must(objects.Open(t.Context(), c.source)).Read(t.Context(), "key")
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := string(must(io.ReadAll(body))); got != c.want || body.Close() != nil {
			t.Errorf("%s: sent %q, want %q", name, got, c.want)
		}
	}
	_, err := objects.Open(t.Context(), objects.Source{Provider: objects.GCS, Bucket: "data", Endpoint: endpoint, ServiceAccount: `{"type": "external_account"}`})
	if !strings.Contains(fmt.Sprint(err), "service account") {
		t.Errorf("credentials that can name a host program: %v", err)
	}
}

func TestS3FindsTheRegion(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			w.WriteHeader(http.StatusMovedPermanently)
		}
	}))
	defer server.Close()
	r := must(objects.Open(t.Context(), objects.Source{Provider: objects.S3, Bucket: "data", Endpoint: server.URL, KeyID: "id", Secret: "secret"}))
	if _, body, err := r.Read(t.Context(), "key"); err != nil || body.Close() != nil {
		t.Error(err)
	}
}

func TestEndlessListingIsCutOff(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		padding := strings.Repeat(" ", 1<<16)
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, padding)
		}
	}))
	defer server.Close()
	for _, provider := range []objects.Provider{objects.S3, objects.GCS} {
		r := must(objects.Open(t.Context(), objects.Source{Provider: provider, Bucket: "data", Endpoint: server.URL}))
		if err := r.List(t.Context(), "", nil); err == nil {
			t.Errorf("%s: no error", provider)
		}
	}
}
