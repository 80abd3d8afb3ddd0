package buckets_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"strings"
	"testing"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/paddock-sandbox/paddock/internal/buckets"
	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestRealServers(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *blobtest.Bucket{"s3": blobtest.S3, "azure": blobtest.Azure, "gcs": blobtest.GCS} {
		t.Run(name, func(t *testing.T) {
			server := start(t)
			server.Setenv(t)
			t.Run("store", func(t *testing.T) { testStore(t, server, server.URL("some/prefix/")) })
			t.Run("reader", func(t *testing.T) { testReader(t, server, server.Source) })
			if name == "s3" {
				t.Run("r2 store", func(t *testing.T) {
					testStore(t, server, strings.Replace(server.URL("some/prefix"), "s3", "r2", 1))
				})
				for _, provider := range []objects.Provider{objects.R2, objects.GCS} {
					source := server.Source
					source.Provider = provider
					t.Run(string(provider)+" reader", func(t *testing.T) { testReader(t, server, source) })
				}
			}
			if name != "gcs" {
				t.Run("credentials", func(t *testing.T) { testCredentials(t, server) })
			}
		})
	}
}

func testStore(t *testing.T, server *blobtest.Bucket, address string) {
	ctx := t.Context()
	b := must(buckets.OpenURL(ctx, address))
	defer b.Close() //nolint:errcheck // nothing is pending
	large := bytes.Repeat([]byte("0123456789"), 1<<20)
	content := map[string][]byte{"a/1": []byte("hello world"), "a/2": large, "b": {}}
	for key, data := range content {
		if err := b.WriteAll(ctx, key, data, &blob.WriterOptions{IfNotExist: true}); err != nil {
			t.Fatal(err)
		}
		if got := must(b.ReadAll(ctx, key)); !bytes.Equal(got, data) {
			t.Errorf("%s came back with %d bytes, want %d", key, len(got), len(data))
		}
	}
	if err := b.WriteAll(ctx, "a/1", []byte("other"), &blob.WriterOptions{IfNotExist: true}); gcerrors.Code(err) != gcerrors.FailedPrecondition {
		t.Errorf("a second conditional write: %v", err)
	}
	for _, c := range []struct {
		offset, length int64
		want           string
	}{{6, 3, "wor"}, {6, -1, "world"}, {0, 0, ""}, {6, 99, "world"}} {
		r := must(b.NewRangeReader(ctx, "a/1", c.offset, c.length, nil))
		if got := must(io.ReadAll(r)); string(got) != c.want || r.Size() != 11 || r.Close() != nil {
			t.Errorf("range %v: %q of %d", c, got, r.Size())
		}
	}
	if a := must(b.Attributes(ctx, "a/2")); a.Size != int64(len(large)) || a.ModTime.IsZero() {
		t.Errorf("attributes: %+v", a)
	}
	for delimiter, want := range map[string]string{"": "a/1 a/2 b", "/": "a/ b"} {
		var keys []string
		for token := blob.FirstPageToken; len(token) > 0; {
			page, next, err := b.ListPage(ctx, token, 2, &blob.ListOptions{Delimiter: delimiter})
			if err != nil {
				t.Fatal(err)
			}
			for _, o := range page {
				keys = append(keys, o.Key)
			}
			token = next
		}
		if got := strings.Join(keys, " "); got != want {
			t.Errorf("listing by %q: %s", delimiter, got)
		}
	}
	whole := must(buckets.Open(ctx, server.Source))
	defer whole.Close() //nolint:errcheck // nothing is pending
	if !must(whole.Exists(ctx, "some/prefix/a/1")) {
		t.Error("the URL's path is not the keys' prefix")
	}

	canceled, cancel := context.WithCancel(ctx)
	w := must(b.NewWriter(canceled, "half", &blob.WriterOptions{ContentType: "text/plain"}))
	must(w.Write([]byte("half")))
	cancel()
	if w.Close() == nil || must(b.Exists(ctx, "half")) {
		t.Error("a canceled write left an object")
	}
	for key := range content {
		if err := b.Delete(ctx, key); err != nil {
			t.Error(err)
		}
		if _, err := b.ReadAll(ctx, key); gcerrors.Code(err) != gcerrors.NotFound {
			t.Errorf("read after delete: %v", err)
		}
	}
}

func testReader(t *testing.T, server *blobtest.Bucket, source objects.Source) {
	ctx := t.Context()
	want := map[string]string{}
	for i, name := range []string{"plain", "t=00%3A00/part #1?.csv", "a+b &c", "ünï/码", "x__0x2f__y"} {
		key := "odd %/" + name
		want[key] = fmt.Sprint("content ", i)
		server.Put(t, key, []byte(want[key]))
	}
	server.Put(t, "other", []byte("x"))
	r := must(objects.Open(ctx, source))
	defer r.Close() //nolint:errcheck // nothing is pending
	got := map[string]string{}
	err := r.List(ctx, "odd %/", func(listed objects.Object) error {
		o, body, err := r.Read(ctx, listed.Key)
		if err != nil {
			return err
		}
		if o.Size != listed.Size || listed.ModTime.IsZero() {
			t.Errorf("listed %+v, read %+v", listed, o)
		}
		got[o.Key] = string(must(io.ReadAll(body)))
		return body.Close()
	})
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, _, err := r.Read(ctx, "missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing object: %v", err)
	}
}

// The host's credentials are in the environment, and are used only by permission.
func testCredentials(t *testing.T, server *blobtest.Bucket) {
	list := func(source objects.Source) error {
		return must(objects.Open(t.Context(), source)).List(t.Context(), "", func(objects.Object) error { return nil })
	}
	source := server.Source
	source.Secret = "d3Jvbmc="
	if err := list(source); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("with a wrong secret: %v", err)
	}
	source.KeyID, source.Secret = "", ""
	if err := list(source); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("without credentials: %v", err)
	}
	source.Ambient = true
	if err := list(source); err != nil {
		t.Errorf("with the host's credentials: %v", err)
	}
}

func TestProvidersAreReachedThroughDial(t *testing.T) {
	for want, source := range map[string]objects.Source{
		"data.s3.eu-west-1.amazonaws.com:443": {Provider: objects.S3, Region: "eu-west-1"},
		"acct.r2.cloudflarestorage.com:443":   {Provider: objects.R2, Account: "acct"},
		"storage.googleapis.com:443":          {Provider: objects.GCS},
		"acct.blob.core.windows.net:443":      {Provider: objects.Azure, Account: "acct"},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		dialed := make(chan string, 10)
		source.Bucket = "data"
		source.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
			dialed <- address
			cancel()
			return nil, errors.New("refused")
		}
		_, _, err := must(objects.Open(ctx, source)).Read(ctx, "key")
		if got := <-dialed; err == nil || got != want {
			t.Errorf("dialed %s (%v), want %s", got, err, want)
		}
	}
}

func TestBadAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"ftp://x":                              "starts with s3://",
		"s3://":                                "not the name of a bucket",
		"s3://id:hunter2@b":                    "takes no credentials",
		"s3://id:hunter2@b/%":                  "malformed",
		"s3://b?regoin=x":                      `no parameter "regoin"`,
		"s3://b?region=a&region=b":             "twice",
		"s3://b?region=a.example/":             "not the name of a region",
		"gs://b?endpoint=localhost:1":          "http or https URL",
		"gs://b?endpoint=http://u:hunter2@h":   "without credentials",
		"r2://b":                               "account's id",
		"azblob://c?account=evil.example/path": "not the name of an account",
	} {
		_, err := buckets.OpenURL(t.Context(), address)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %v, want %q", address, err, want)
		}
	}
}
