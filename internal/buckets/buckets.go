// Package buckets reaches S3, Cloudflare R2, Google Cloud Storage and Azure Blob.
//
// [OpenURL] gives a gocloud bucket, for data that Paddock writes. Importing the
// package also makes [objects.Open] work, for data that others wrote. That does not
// go through gocloud, which escapes keys in a way of its own, and so cannot read an
// Azure blob with % or # in its name.
package buckets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"

	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
)

func init() { objects.Register(openReader) }

// A client is a connection to one bucket of one provider.
type client interface {
	objects.Reader
	bucket(context.Context) (*blob.Bucket, error)
}

// OpenURL opens a bucket with the host's credentials, and puts the URL's path before
// every key. It sends no request to the bucket. The forms, with every parameter:
//
//	s3://BUCKET/PREFIX?region=R&endpoint=URL
//	r2://BUCKET/PREFIX?account=ID&endpoint=URL
//	gs://BUCKET/PREFIX?endpoint=URL
//	azblob://CONTAINER/PREFIX?account=NAME&endpoint=URL
//
// All four honour [blob.WriterOptions.IfNotExist].
func OpenURL(ctx context.Context, address string) (*blob.Bucket, error) {
	source, prefix, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	bucket, err := Open(ctx, source)
	if err != nil || prefix == "" {
		return bucket, err
	}
	return blob.PrefixedBucket(bucket, prefix+"/"), nil
}

// Open opens the bucket that a source names.
func Open(ctx context.Context, source objects.Source) (*blob.Bucket, error) {
	if source.Provider == objects.GCS && source.KeyID != "" {
		return nil, errors.New("an HMAC key is only for reading from GCS, which ignores S3's conditions on writes")
	}
	c, err := connect(ctx, source)
	if err != nil {
		return nil, err
	}
	return c.bucket(ctx)
}

func openReader(ctx context.Context, source objects.Source) (objects.Reader, error) {
	return connect(ctx, source)
}

func parseURL(address string) (source objects.Source, prefix string, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return source, "", errors.New("the bucket's URL is malformed") // err would repeat any password
	}
	source = objects.Source{Bucket: u.Host, Ambient: true}
	parameters := map[string]*string{"endpoint": &source.Endpoint}
	switch u.Scheme {
	case "s3":
		source.Provider, parameters["region"] = objects.S3, &source.Region
	case "r2":
		source.Provider, parameters["account"] = objects.R2, &source.Account
	case "gs":
		source.Provider = objects.GCS
	case "azblob":
		source.Provider, parameters["account"] = objects.Azure, &source.Account
	default:
		return source, "", fmt.Errorf("a bucket's URL starts with s3://, r2://, gs:// or azblob://, not %q", u.Scheme)
	}
	if u.User != nil {
		return source, "", errors.New("a bucket's URL takes no credentials: set the provider's environment variables")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return source, "", fmt.Errorf("the bucket's URL: %w", err)
	}
	for name, values := range query {
		if parameters[name] == nil {
			return source, "", fmt.Errorf("%s:// has no parameter %q", u.Scheme, name)
		}
		if len(values) > 1 {
			return source, "", fmt.Errorf("the bucket's URL gives %q twice", name)
		}
		*parameters[name] = values[0]
	}
	if source.Provider == objects.Azure {
		source.Account = cmp.Or(source.Account, os.Getenv("AZURE_STORAGE_ACCOUNT"))
	}
	return source, strings.Trim(u.Path, "/"), nil
}

// These names become parts of host names and paths.
var (
	bucketName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\$?[A-Za-z0-9][\w.-]{0,254}$`) })
	label      = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9-]{0,63}$`) })
)

func connect(ctx context.Context, s objects.Source) (client, error) {
	switch {
	case !bucketName().MatchString(s.Bucket):
		return nil, fmt.Errorf("%q is not the name of a bucket", s.Bucket)
	case !label().MatchString(s.Account):
		return nil, fmt.Errorf("%q is not the name of an account", s.Account)
	case !label().MatchString(s.Region):
		return nil, fmt.Errorf("%q is not the name of a region", s.Region)
	}
	if s.Endpoint != "" {
		u, err := url.Parse(s.Endpoint)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(s.Endpoint, "?#") {
			return nil, errors.New("the endpoint must be an http or https URL, without credentials or a query")
		}
		s.Endpoint = strings.TrimRight(s.Endpoint, "/")
	}
	switch {
	case s.Provider == objects.S3, s.Provider == objects.R2, s.Provider == objects.GCS && s.KeyID+s.Secret != "":
		return connectS3(ctx, s)
	case s.Provider == objects.GCS:
		return connectGCS(ctx, s)
	case s.Provider == objects.Azure:
		return connectAzure(s)
	}
	return nil, fmt.Errorf("unknown provider %q", s.Provider)
}

// web is the HTTP client of one bucket.
type web struct {
	*http.Client
	transport *http.Transport
}

func newWeb(s objects.Source) web {
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		ForceAttemptHTTP2:     true,
		MaxIdleConnsPerHost:   64,
		IdleConnTimeout:       time.Minute,
		TLSHandshakeTimeout:   30 * time.Second,
		ResponseHeaderTimeout: 2 * time.Minute,
		DisableCompression:    true, // an object stored with gzip comes as it is stored
	}
	if s.Dial != nil {
		transport.Proxy, transport.DialContext = nil, s.Dial
	}
	// A redirect would take the credentials along.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return web{&http.Client{Transport: bounded{transport}, CheckRedirect: stay}, transport}
}

// maxReply bounds a reply that the SDKs read whole: a page of a listing, or an error.
const maxReply = 32 << 20

type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(r)
	if query := r.URL.Query(); err == nil && (response.StatusCode >= http.StatusMultipleChoices || query.Has("list-type") || query.Get("comp") == "list") {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	return response, err
}

func (w web) Close() error {
	w.transport.CloseIdleConnections()
	return nil
}

// within reports whether an endpoint is an https address under one of the domains.
// The host's bearer tokens go nowhere else, since whoever gets one can use it.
func within(endpoint string, domains ...string) bool {
	u, err := url.Parse(endpoint)
	return err == nil && u.Scheme == "https" &&
		slices.ContainsFunc(domains, func(d string) bool { return strings.HasSuffix(u.Hostname(), "."+d) })
}

// A serviceError is a provider's refusal, without the pages of detail of its SDK.
type serviceError struct {
	status int
	detail string
}

func (e *serviceError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.status, http.StatusText(e.status))
	if e.detail != "" {
		text += fmt.Sprintf(": %.300q", e.detail)
	}
	return text
}

func (e *serviceError) Is(target error) bool {
	return target == fs.ErrNotExist && e.status == http.StatusNotFound ||
		target == fs.ErrPermission && (e.status == http.StatusForbidden || e.status == http.StatusUnauthorized)
}

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func size(contentLength *int64) int64 {
	if contentLength == nil {
		return -1
	}
	return *contentLength
}
