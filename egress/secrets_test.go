package egress

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

func TestAConfigShowsNoSecret(t *testing.T) {
	c := Config{Secrets: Secrets{"KEY": {Value: "hunter2", Domains: []string{"api.test"}}}, Proxy: Proxy{URL: must(url.Parse("http://user:hunter2@proxy.test"))}}
	var shown bytes.Buffer
	for _, v := range []any{c, &c, c.Secrets, c.Secrets["KEY"], new(c.Secrets["KEY"]), c.Proxy, must(NewGateway(c))} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%d"} {
			fmt.Fprintf(&shown, verb, v)
		}
		slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "v", v)
		slog.New(slog.NewTextHandler(&shown, nil)).Info("", "v", v)
	}
	shown.Write(must(json.Marshal(c.Secrets)))
	if text := shown.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, "KEY:{<redacted> [api.test] false}") {
		t.Errorf("shown: %s", text)
	}
}

func TestSetSecrets(t *testing.T) {
	const rotated = "sk-next-5Gw8Lp2Xc7"
	r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			hold(w, r)
		}
		_, _ = fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+rotated, " ", secret, " ", rotated)
	})}})
	c := r.client(true)
	open, ended := r.stream(c, "https://api.test/hold"), make(chan error, 1)
	go func() { _, err := io.Copy(io.Discard, open); ended <- err }()
	given := Secrets{"KEY": {Value: rotated}}
	if err := r.SetSecrets(given); err != nil {
		t.Fatal(err)
	}
	given["KEY"] = Secret{Value: "changed afterwards"}
	if err := r.SetSecrets(nil); err == nil || !strings.Contains(err.Error(), "KEY was not given") {
		t.Errorf("without the policy's secret: %v", err)
	}
	want := "true " + stars + " " + strings.Repeat("*", len(rotated))
	get(c, "https://api.test/").want(t, 200, want)
	r.setPolicy(injecting)
	if get(c, "https://api.test/").want(t, 200, want); len(ended) > 0 {
		t.Errorf("an open request ended: %v", <-ended)
	}
	if _ = r.Close(); !errors.Is(r.SetSecrets(given), ErrClosed) {
		t.Error("a closed gateway takes secrets")
	}
}
