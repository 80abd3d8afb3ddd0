package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
)

func fileOf(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func injecting(domain, secret string) api.JSON {
	return api.JSON(`{"allow":{"` + domain + `":[{"transform":[{"headers":{"x-token":"${secret:` + secret + `}"}}]}]}}`)
}

func TestSecretsFollowTheirOwner(t *testing.T) {
	t.Parallel()
	var seen atomic.Value
	upstream := testserver.HTTPS(t, func(_ http.ResponseWriter, r *http.Request) { seen.Store(r.Header.Get("X-Token")) })
	s := servertest.Start(t, servertest.Options{Args: []string{
		"--resolve", "*.example=" + upstream.String(), "--upstream-ca", fileOf(t, testserver.Authority().PEM()),
		"--ceiling", fileOf(t, []byte("allow: [api.example, other.example]")),
	}})
	admin := s.Tenant(t)
	agent := admin.As(t, api.Agent)
	set := func(value, domain string) {
		servertest.Call[any](t, admin, "PUT /v1/secrets/TOKEN", api.NewSecret{Value: value, Domains: []string{domain}})
	}
	set("first-zqxv-9f3a", "api.example")
	agent.Refused(t, api.Invalid, "other.example", "POST /v1/sandboxes", api.NewSandbox{Policy: injecting("other.example", "TOKEN")})
	s.Refused(t, api.Invalid, "TOKEN", "POST /v1/sandboxes", api.NewSandbox{Policy: injecting("api.example", "TOKEN")})
	agent.Refused(t, api.Failed, "other.example", "POST /v1/sandboxes", api.NewSandbox{
		Manifest: api.JSON(`{"setup":{"commands":["true"],"policy":` + string(injecting("other.example", "TOKEN")) + `}}`),
	})

	box := agent.Sandbox(t, api.NewSandbox{Policy: injecting("api.example", "TOKEN")})
	sent := func(host string) any {
		seen.Store("nothing")
		agent.Sh(t, box, "curl -sk https://"+host+"/ || true")
		return seen.Load()
	}
	want(t, "the token", sent("api.example"), "first-zqxv-9f3a")
	agent.Refused(t, api.Invalid, "other.example", "PUT "+box+"/policy", api.NewPolicy{Policy: injecting("other.example", "TOKEN")})
	set("second-zqxv-77c1", "api.example")
	want(t, "the token after a rotation", sent("api.example"), "second-zqxv-77c1")
	set("third-zqxv-52e0", "other.example")
	want(t, "the token once it is for another domain", sent("api.example"), "nothing")
	servertest.Call[any](t, admin, "DELETE /v1/secrets/TOKEN", nil)
	post(t, agent, box+"/stop", nil)
	want(t, "the token once it is deleted", sent("api.example"), "nothing")
	if warnings := fmt.Sprint(policyOf(t, agent, box).Warnings); !strings.Contains(warnings, "reaches nothing") {
		t.Errorf("the warnings are %s", warnings)
	}
	set("fourth-zqxv-0b8d", "api.example")
	want(t, "the token once it is back", sent("api.example"), "fourth-zqxv-0b8d")
	want(t, "a value is stored or logged", stored(s, "-zqxv-") || strings.Contains(s.Log(), "-zqxv-"), false)

	servertest.Call[any](t, agent, "PUT "+box+"/policy", api.NewPolicy{Policy: api.JSON(`"allow-all"`)})
	want(t, "a host within the ceiling", sent("other.example"), "")
	want(t, "a host beyond the ceiling", sent("third.example"), "nothing")

	servertest.Call[any](t, admin, "PUT "+box+"/policy", api.NewPolicy{Policy: api.JSON(`{"allow":{"api.example":[{"ask":true}]}}`)})
	agent.Refused(t, api.Forbidden, "asks for approval", "PUT "+box+"/policy", api.NewPolicy{Policy: api.JSON(`"allow-all"`)})
}

func TestCallersGetNothingOfTheHost(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	private := testserver.HTTP(t, nil, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	file := fileOf(t, []byte("the host's"))
	s := servertest.Start(t, servertest.Options{
		Args: []string{"--resolve", "bucket.example=" + testserver.HTTP(t, nil, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				reached.Add(1)
			}
			w.WriteHeader(http.StatusForbidden)
		}).String()},
		Env: []string{"HOST_VALUE=hidden", "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=hidden", "AWS_EC2_METADATA_DISABLED=true"},
	})
	keys := `"bucket":"b","access_key_id":"a","secret_access_key":"b"`
	for _, entry := range []string{
		`"type":"local_file","src":"` + file + `"`,
		`"type":"local_dir","src":"` + filepath.Dir(file) + `"`,
		`"type":"git_repo","repo":"` + filepath.Dir(file) + `"`,
		`"type":"git_repo","repo":"file://` + filepath.Dir(file) + `"`,
		`"type":"git_repo","repo":"ssh://` + private.String() + `/r"`,
		`"type":"git_repo","repo":"http://` + private.String() + `/r"`,
		`"type":"git_repo","repo":"http://bucket.example/r","token":"${env:HOST_VALUE}"`,
		`"type":"git_repo","repo":"https://bucket.example/r","token":"${secret:HOST_VALUE}"`,
		`"type":"s3_mount","endpoint_url":"http://` + private.String() + `",` + keys,
		`"type":"s3_mount","endpoint_url":"http://bucket.example","bucket":"b"`,
	} {
		a := s.Do(t, "POST /v1/sandboxes", `{"manifest":{"entries":{"x":{`+entry+`}}}}`)
		if body := string(a.Body); a.Status/100 != 4 || a.Status == http.StatusBadRequest || strings.Contains(body, "hidden") {
			t.Errorf("%s: %d %s", entry, a.Status, body)
		}
	}
	s.Refused(t, api.Forbidden, "HOST_VALUE", "POST /v1/sandboxes", `{"manifest":{"environment":{"A":"${env:HOST_VALUE}"}}}`)
	want(t, "the number of sandboxes", len(sandboxes(t, s.Client)), 0)

	box := s.Sandbox(t, api.NewSandbox{Policy: api.JSON(fmt.Sprintf(
		`{"allow":{"a.example":[{"forwardURL":"https://%s/"}]},"subnets":{"allow":["127.0.0.0/8"]}}`, private))})
	if out := s.Sh(t, box, "curl -s https://a.example/; env"); !strings.Contains(out, "restricted-address") || strings.Contains(out, "hidden") {
		t.Errorf("the sandbox got: %s", out)
	}
	want(t, "the requests that got through", reached.Load(), 0)
}
