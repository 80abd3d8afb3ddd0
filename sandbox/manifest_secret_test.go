package sandbox_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestAManifestKeepsToASecretsBounds(t *testing.T) {
	const (
		git   = `entries: {e: {type: git_repo, token: "${secret:KEY}", repo: `
		s3    = `entries: {e: {type: s3_mount, bucket: b, access_key_id: id, secret_access_key: "${secret:KEY}", endpoint_url: `
		azure = `entries: {e: {type: azure_blob_mount, container: c, sas_token: "${secret:KEY}", account: `
	)
	c := sandbox.Config{Egress: egress.Config{Secrets: egress.Secrets{
		"KEY": {Value: "hunter2", Domains: []string{"git.test:443", "blob.core.windows.net", "ours.blob.core.windows.net"}},
		"ASK": {Value: "hunter2", Ask: true},
	}}}
	c.Fetch.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, errors.New("would dial " + address)
	}
	for text, words := range map[string]string{
		git + `"https://evil.test/r.git"}}`:     "not to https://evil.test",
		git + `"https://git.test:444/r.git"}}`:  "not to https://git.test:444",
		git + `"http://git.test:443/r.git"}}`:   "not to http://git.test:443",
		s3 + `"https://git.test.evil.test"}}`:   "not to https://git.test.evil.test",
		azure + `theirs}}`:                      "not to https://theirs.blob.core.windows.net",
		azure + `ours, endpoint: "https://x"}}`: "not to https://x",

		strings.Replace(git, "KEY", "ASK", 1) + `"https://git.test/r.git"}}`: "needs approval",
	} {
		c.Manifest = parseManifest(t, "", text)
		if err := openRefused(t, c, words); !errors.Is(err, fs.ErrPermission) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
	c.Manifest = parseManifest(t, "", git+`"https://GIT.test/r.git"}}`)
	_ = openRefused(t, c, "would dial")
	c.Manifest = parseManifest(t, "", `setup: {commands: ["true"], policy: {allow: {evil.test: [{transform: [{headers: {A: "${secret:KEY}"}}]}]}}}`)
	_ = openRefused(t, c, "could send it to evil.test")
}
