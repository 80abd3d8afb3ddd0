package buckets

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
)

const (
	gcsEndpoint = "https://storage.googleapis.com"
	gcsScope    = "https://www.googleapis.com/auth/devstorage.read_write"
	gcsAttempts = 4
)

// gcsClient speaks GCS's JSON API. Google's SDK would bring xDS and some 300 more
// packages into every build, for the five requests that are needed here.
type gcsClient struct {
	web
	tokens         oauth2.TokenSource // nil for anonymous access
	endpoint, name string
}

func connectGCS(ctx context.Context, s objects.Source) (client, error) {
	c := &gcsClient{web: newWeb(s), endpoint: cmp.Or(s.Endpoint, gcsEndpoint), name: s.Bucket}
	ctx = context.WithoutCancel(ctx) // token sources keep it for later renewals
	switch {
	case s.Token != "":
		c.tokens = oauth2.StaticTokenSource(&oauth2.Token{AccessToken: s.Token})
	case s.ServiceAccount != "":
		// This takes keys only: other kinds of credential name files and programs of the host.
		key, err := google.JWTConfigFromJSON([]byte(s.ServiceAccount), gcsScope)
		if err != nil {
			return nil, errors.New("the GCS credentials are not the JSON key of a service account")
		}
		c.tokens = key.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: c.transport, Timeout: time.Minute}))
	case s.Ambient && within(c.endpoint, "googleapis.com"):
		found, err := google.FindDefaultCredentials(ctx, gcsScope)
		if err != nil {
			return nil, fmt.Errorf("find the host's Google credentials: %w", err)
		}
		c.tokens = found.TokenSource
	}
	return c, nil
}

// gcsObject is the part of GCS's object resource that is used.
type gcsObject struct {
	Name        string            `json:"name"`
	ContentType string            `json:"contentType,omitempty"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	MD5         []byte            `json:"md5Hash,omitempty"`
	Size        int64             `json:"size,string,omitempty"`
	ETag        string            `json:"etag,omitempty"`
	Created     time.Time         `json:"timeCreated,omitzero"`
	Updated     time.Time         `json:"updated,omitzero"`
}

type gcsPage struct {
	Items         []gcsObject
	Prefixes      []string
	NextPageToken string
}

func (c *gcsClient) objectPath(key string) string {
	return "/storage/v1/b/" + c.name + "/o/" + url.PathEscape(key)
}

// send makes a request, and repeats it after a failure that may pass.
func (c *gcsClient) send(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	for attempt := 1; ; attempt++ {
		request, err := http.NewRequestWithContext(ctx, method, c.endpoint+path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		if header != nil {
			request.Header = header.Clone()
		}
		if c.tokens != nil {
			token, err := c.tokens.Token()
			if err != nil {
				return nil, fmt.Errorf("sign in to GCS: %w", err)
			}
			token.SetAuthHeader(request)
		}
		response, err := c.Do(request)
		passing := err != nil
		if err == nil {
			if response.StatusCode < http.StatusMultipleChoices {
				return response, nil
			}
			var reply struct{ Error struct{ Message string } }
			_ = decode(response, &reply) // the status is enough
			err = &serviceError{response.StatusCode, reply.Error.Message}
			passing = response.StatusCode >= 500 || response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusRequestTimeout
		}
		if !passing || attempt == gcsAttempts {
			return nil, err
		}
		select {
		case <-time.After((100*time.Millisecond + rand.N(100*time.Millisecond)) << attempt):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func decode(response *http.Response, into any) error {
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil || into == nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// exchange is send for a reply in JSON, which is dropped if into is nil.
func (c *gcsClient) exchange(ctx context.Context, method, path string, header http.Header, body []byte, into any) error {
	response, err := c.send(ctx, method, path, header, body)
	if err != nil {
		return err
	}
	return decode(response, into)
}

func (c *gcsClient) page(ctx context.Context, query url.Values) (page gcsPage, err error) {
	for name := range query {
		if query.Get(name) == "" {
			delete(query, name)
		}
	}
	err = c.exchange(ctx, http.MethodGet, "/storage/v1/b/"+c.name+"/o?"+query.Encode(), nil, nil, &page)
	return page, err
}

func (c *gcsClient) List(ctx context.Context, prefix string, each func(objects.Object) error) error {
	for token := ""; ; {
		page, err := c.page(ctx, url.Values{"prefix": {prefix}, "pageToken": {token}})
		if err != nil {
			return err
		}
		for _, o := range page.Items {
			if err := each(objects.Object{Key: o.Name, Size: o.Size, ModTime: o.Updated, Folder: o.Size == 0 && strings.HasSuffix(o.Name, "/")}); err != nil {
				return err
			}
		}
		if token = page.NextPageToken; token == "" {
			return nil
		}
	}
}

func (c *gcsClient) Read(ctx context.Context, key string) (objects.Object, io.ReadCloser, error) {
	r, err := gcsDriver{c}.NewRangeReader(ctx, key, 0, -1, nil)
	if err != nil {
		return objects.Object{}, nil, err
	}
	return objects.Object{Key: key, Size: r.Attributes().Size, ModTime: r.Attributes().ModTime}, r, nil
}
