package manifest_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/paddock-sandbox/paddock/internal/buckets"
	"github.com/paddock-sandbox/paddock/internal/manifest"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
)

// A recorder notes what is dialed, and connects only to the address in allow.
type recorder struct {
	allow  string
	mu     sync.Mutex
	dialed []string
}

var errRefused = errors.New("the address is refused")

func (r *recorder) dial(ctx context.Context, network, address string) (net.Conn, error) {
	r.mu.Lock()
	r.dialed = append(r.dialed, address)
	r.mu.Unlock()
	if address != r.allow {
		return nil, errRefused
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (r *recorder) addresses() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Compact(slices.Clone(r.dialed))
}

func TestBuckets(t *testing.T) {
	// Each form is an entry's fields without credentials, and then its credentials.
	const s3 = "bucket: test-bucket, endpoint_url: 'ENDPOINT'"
	for name, c := range map[string]struct {
		start func(testing.TB) *blobtest.Bucket
		forms [][2]string
	}{
		"s3": {blobtest.S3, [][2]string{
			{"type: s3_mount, " + s3, "access_key_id: KEYID, secret_access_key: 'SECRET'"},
			{"type: r2_mount, account_id: a, bucket: test-bucket, custom_domain: 'ENDPOINT'", "access_key_id: KEYID, secret_access_key: 'SECRET'"},
			{"type: gcs_mount, " + s3, "access_id: KEYID, secret_access_key: 'SECRET'"},
		}},
		"azure": {blobtest.Azure, [][2]string{{"type: azure_blob_mount, account: testaccount, container: test-bucket, endpoint: 'ENDPOINT'", "account_key: 'SECRET'"}}},
		"gcs":   {blobtest.GCS, [][2]string{{"type: gcs_mount, " + s3, "access_token: unchecked"}}},
	} {
		t.Run(name, func(t *testing.T) {
			server := c.start(t)
			server.Setenv(t)
			for key, content := range map[string]string{"sales/q1.csv": "one", "sales/t=0%3A/#2": "two", "sales/void": "", "sales/empty/": "", "sales-old/x": "no"} {
				server.Put(t, key, []byte(content))
			}
			entry := func(fields, secret string) *manifest.Manifest {
				return parse(t, "", "%s", whole(strings.NewReplacer("ENDPOINT", server.Source.Endpoint, "KEYID", server.Source.KeyID, "SECRET", secret).Replace(fields)))
			}
			sales := []string{"e/ 755", "e/empty/ 755", "e/q1.csv 644 one", "e/t=0%3A/#2 644 two", "e/void 644 "}
			for _, form := range c.forms {
				fields := form[0] + ", " + form[1] + ", prefix: "
				wantTree(t, entry(fields+"sales", server.Source.Secret), manifest.Options{}, sales...)
				wantTree(t, entry(fields+"/sales/", server.Source.Secret), manifest.Options{}, sales...)
				wantTree(t, entry(fields+"sales/q1.csv, permissions: '0600'", server.Source.Secret), manifest.Options{}, "e 600 one")
				wantError(t, fetchError(t, entry(fields+"sale", server.Source.Secret), manifest.Options{}), `entry "e"`, `no object is at or under "sale"`)
			}
			if name == "gcs" {
				return // the emulator checks no credentials
			}
			bare, signed := c.forms[0][0]+", prefix: sales", c.forms[0][0]+", prefix: sales, "+c.forms[0][1]
			ambient := manifest.Options{Access: manifest.Access{Credentials: true}}
			wantTree(t, entry(bare, ""), ambient, sales...)
			wantError(t, fetchError(t, entry(bare, ""), manifest.Options{}), "403")
			wantError(t, fetchError(t, entry(bare+", anonymous: true", ""), ambient), "403")
			wantError(t, fetchError(t, entry(signed, "hunter2="), ambient), `entry "e"`, "bucket test-bucket", "403")

			// A restore fetches the entry again, from the stored manifest.
			stored := parse(t, "", "%s", entry(signed, "${secret:KEY}").Canonical())
			restore := func(secret string) manifest.Options {
				return manifest.Options{Restored: stored, Access: manifest.Access{Credentials: true, Secret: func(_ context.Context, name string, server *url.URL) (string, error) {
					if name != "KEY" || server.Hostname() != "127.0.0.1" {
						t.Errorf("asked for %s at %s", name, server)
					}
					return secret, nil
				}}}
			}
			wantTree(t, stored, restore(server.Source.Secret), sales...)
			wantError(t, fetchError(t, stored, restore("")), "${secret:KEY} is empty")
		})
	}
}

// listing is an S3 server that lists any keys, as real ones will not. Its objects come from get.
func listing(t *testing.T, keys []string, get http.HandlerFunc) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("list-type") {
			get(w, r)
			return
		}
		// One key to a page.
		i := len(r.URL.Query().Get("continuation-token"))
		next := ""
		if i+1 < len(keys) {
			next = "<NextContinuationToken>" + strings.Repeat("x", i+1) + "</NextContinuationToken>"
		}
		_, _ = fmt.Fprintf(w, "<ListBucketResult>%s<Contents><Key>%s</Key><Size>1</Size></Contents></ListBucketResult>", next, html.EscapeString(keys[i]))
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("{type: s3_mount, bucket: b, prefix: p/, endpoint_url: '%s'}", server.URL)
}

func oneByte(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "x") }

func TestHostileKeys(t *testing.T) {
	for _, key := range []string{"p/../../etc/passwd", "p/a/../../b", "p//etc/passwd", "p/./a", "p/.", "p/..", "p/", "p/a/", "elsewhere"} {
		m := parse(t, "", "entries: {e: %s}", listing(t, []string{"p/fine", key}, oneByte))
		wantError(t, fetchError(t, m, manifest.Options{}), `entry "e"`, fmt.Sprintf("the key %q cannot be a path", key))
	}
	wantError(t, fetchError(t, parse(t, "", "entries: {e: %s}", listing(t, []string{"p/" + strings.Repeat("n", 256)}, oneByte)), manifest.Options{}), "longer than 255")
	wantError(t, fetchError(t, parse(t, "", "entries: {e: %s}", listing(t, []string{"p/a", "p/a/b"}, oneByte)), manifest.Options{}), `"e/a/b" conflicts with the file "e/a" of the same source`)
	wantTree(t, parse(t, "", "entries: {e: %s}", listing(t, []string{`p/..\..\x`, "p/C:", "p/a\nb"}, oneByte)), manifest.Options{}, "e/ 755", `e/..\..\x 644 x`, "e/C: 644 x", "e/a\nb 644 x")
}

func TestMisbehavingServers(t *testing.T) {
	failure := func(limits manifest.Limits, get http.HandlerFunc) error {
		return fetchError(t, parse(t, "", "entries: {e: %s}", listing(t, []string{"p/a"}, get)), manifest.Options{Limits: limits})
	}
	endless := func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<16))
		}
	}
	if err := failure(manifest.Limits{Bytes: 1 << 20}, endless); !errors.Is(err, manifest.ErrLimit) {
		t.Errorf("an endless object: %v", err)
	}
	if err := failure(manifest.Limits{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "10")
		oneByte(w, r)
	}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("an object cut short: %v", err)
	}
	if err := failure(manifest.Limits{}, http.NotFound); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an object that has gone: %v", err)
	}
	err := failure(manifest.Limits{Timeout: 50 * time.Millisecond}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if wantError(t, err, `entry "e"`, "longer than the limit of 50ms"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a silent server: %v", err)
	}
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf(`{"error": {"message": %q}}`, r.Header.Get("Authorization")), http.StatusBadRequest)
	}))
	defer echo.Close()
	m := parse(t, "", "entries: {e: {type: gcs_mount, bucket: b, access_token: hunter2, endpoint_url: '%s'}}", echo.URL)
	wantError(t, fetchError(t, m, manifest.Options{}), "Bearer [access_token]")
	if kept := string(m.Canonical()); strings.Contains(kept, "hunter2") {
		t.Errorf("records and snapshots would get %s", kept)
	}
}

// No object is served until all four, of two entries, have been asked for.
func TestSourcesAreFetchedInParallel(t *testing.T) {
	var asked sync.WaitGroup
	asked.Add(4)
	source := listing(t, []string{"p/a", "p/b"}, func(w http.ResponseWriter, r *http.Request) {
		asked.Done()
		asked.Wait()
		oneByte(w, r)
	})
	wantTree(t, parse(t, "", "entries: {e: %s, f: %[1]s}", source), manifest.Options{}, "e/ 755", "e/a 644 x", "e/b 644 x", "f/ 755", "f/a 644 x", "f/b 644 x")
}

func TestOneFailureEndsTheOthers(t *testing.T) {
	started := make(chan struct{})
	slow := listing(t, []string{"p/a"}, func(_ http.ResponseWriter, r *http.Request) {
		close(started)
		<-r.Context().Done()
	})
	broken := listing(t, []string{"p/a"}, func(w http.ResponseWriter, _ *http.Request) {
		<-started
		w.WriteHeader(http.StatusForbidden)
	})
	wantError(t, fetchError(t, parse(t, "", "entries: {a: %s, b: %s}", slow, broken), manifest.Options{}), `entry "b" (s3_mount): bucket b: object "p/a": the server answered 403`)
}
