package buckets

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/gcerrors"
)

// gcsMaxWrite bounds an object that is written, since it waits in memory for one request.
const gcsMaxWrite = 256 << 20

// gcsDriver puts a gcsClient behind gocloud's Bucket, without copies and signed URLs.
type gcsDriver struct{ *gcsClient }

func (c *gcsClient) bucket(context.Context) (*blob.Bucket, error) {
	return blob.NewBucket(gcsDriver{c}), nil
}

func (gcsDriver) ErrorCode(err error) gcerrors.ErrorCode {
	refusal, refused := errors.AsType[*serviceError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return gcerrors.NotFound
	case errors.Is(err, fs.ErrPermission):
		return gcerrors.PermissionDenied
	case errors.Is(err, errors.ErrUnsupported):
		return gcerrors.Unimplemented
	case refused && refusal.status == http.StatusPreconditionFailed:
		return gcerrors.FailedPrecondition
	}
	return gcerrors.Unknown
}

func (gcsDriver) As(any) bool             { return false }
func (gcsDriver) ErrorAs(error, any) bool { return false }

func (gcsDriver) Copy(context.Context, string, string, *driver.CopyOptions) error {
	return errors.ErrUnsupported
}

func (gcsDriver) SignedURL(context.Context, string, *driver.SignedURLOptions) (string, error) {
	return "", errors.ErrUnsupported
}

func (d gcsDriver) Attributes(ctx context.Context, key string) (*driver.Attributes, error) {
	var o gcsObject
	if err := d.exchange(ctx, http.MethodGet, d.objectPath(key), nil, nil, &o); err != nil {
		return nil, err
	}
	return &driver.Attributes{ContentType: o.ContentType, Metadata: o.Metadata, CreateTime: o.Created, ModTime: o.Updated, Size: o.Size, MD5: o.MD5, ETag: o.ETag}, nil
}

func (d gcsDriver) Delete(ctx context.Context, key string, _ *driver.DeleteOptions) error {
	return d.exchange(ctx, http.MethodDelete, d.objectPath(key), nil, nil, nil)
}

func (d gcsDriver) ListPaged(ctx context.Context, options *driver.ListOptions) (*driver.ListPage, error) {
	query := url.Values{"prefix": {options.Prefix}, "delimiter": {options.Delimiter}, "pageToken": {string(options.PageToken)}}
	if options.PageSize > 0 {
		query.Set("maxResults", strconv.Itoa(options.PageSize))
	}
	page, err := d.page(ctx, query)
	if err != nil {
		return nil, err
	}
	out := &driver.ListPage{NextPageToken: []byte(page.NextPageToken)}
	for _, o := range page.Items {
		out.Objects = append(out.Objects, &driver.ListObject{Key: o.Name, ModTime: o.Updated, Size: o.Size, MD5: o.MD5})
	}
	for _, prefix := range page.Prefixes {
		out.Objects = append(out.Objects, &driver.ListObject{Key: prefix, IsDir: true})
	}
	slices.SortFunc(out.Objects, func(a, b *driver.ListObject) int { return strings.Compare(a.Key, b.Key) })
	return out, nil
}

type gcsReader struct {
	io.ReadCloser
	attributes driver.ReaderAttributes
}

func (r *gcsReader) Attributes() *driver.ReaderAttributes { return &r.attributes }
func (r *gcsReader) As(any) bool                          { return false }

func (d gcsDriver) NewRangeReader(ctx context.Context, key string, offset, length int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	if length == 0 { // HTTP has no empty range
		a, err := d.Attributes(ctx, key)
		if err != nil {
			return nil, err
		}
		return &gcsReader{http.NoBody, driver.ReaderAttributes{ContentType: a.ContentType, ModTime: a.ModTime, Size: a.Size}}, nil
	}
	header := http.Header{}
	if length > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	} else if offset > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := d.send(ctx, http.MethodGet, d.objectPath(key)+"?alt=media", header, nil) //nolint:bodyclose // the caller does
	if err != nil {
		return nil, err
	}
	r := &gcsReader{response.Body, driver.ReaderAttributes{ContentType: response.Header.Get("Content-Type"), Size: response.ContentLength}}
	r.attributes.ModTime, _ = http.ParseTime(response.Header.Get("Last-Modified"))
	if len(header) > 0 {
		_, total, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
		if r.attributes.Size, err = strconv.ParseInt(total, 10, 64); err != nil {
			r.Close()
			return nil, errors.New("the server ignored the range that was asked for")
		}
	}
	return r, nil
}

type gcsWriter struct {
	ctx     context.Context
	client  *gcsClient
	object  gcsObject
	onlyNew bool
	content []byte
	err     error
}

func (d gcsDriver) NewTypedWriter(ctx context.Context, key, contentType string, options *driver.WriterOptions) (driver.Writer, error) {
	object := gcsObject{Name: key, ContentType: contentType, Metadata: options.Metadata}
	return &gcsWriter{ctx: ctx, client: d.gcsClient, object: object, onlyNew: options.IfNotExist}, nil
}

func (w *gcsWriter) Write(p []byte) (int, error) {
	if len(w.content)+len(p) > gcsMaxWrite {
		w.err = fmt.Errorf("an object written to GCS is limited to %d MiB", gcsMaxWrite>>20)
		return 0, w.err
	}
	w.content = append(w.content, p...)
	return len(p), nil
}

func (w *gcsWriter) Close() error {
	if w.err != nil {
		return w.err
	}
	sum := md5.Sum(w.content) // the server refuses content that differs
	w.object.MD5 = sum[:]
	description, err := json.Marshal(w.object)
	if err != nil {
		return err
	}
	boundary := rand.Text()
	body := bytes.Join([][]byte{
		fmt.Appendf(nil, "--%s\r\nContent-Type: application/json\r\n\r\n%s\r\n--%[1]s\r\nContent-Type: %[3]s\r\n\r\n", boundary, description, w.object.ContentType),
		w.content,
		fmt.Appendf(nil, "\r\n--%s--\r\n", boundary),
	}, nil)
	path := "/upload/storage/v1/b/" + w.client.name + "/o?uploadType=multipart"
	if w.onlyNew {
		path += "&ifGenerationMatch=0"
	}
	return w.client.exchange(w.ctx, http.MethodPost, path, http.Header{"Content-Type": {"multipart/related; boundary=" + boundary}}, body, nil)
}
