package envd

import (
	"cmp"
	"compress/gzip"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

const (
	// maxUpload bounds a body, both as it is sent and decompressed.
	maxUpload = 8 << 30
	maxFiles  = 10_000
)

// download answers so that no browser shows or runs the file.
func (c *Call) download() error {
	query := c.R.URL.Query()
	user, err := c.account(query.Get("username"))
	if err != nil {
		return err
	}
	name := user.resolve(query.Get("path"))
	f, err := c.Sandbox.Open(c.ctx(), name)
	if err != nil {
		if _, notFolder := c.folder(user, name); notFolder == nil {
			return api.Invalid.Errorf("%s is a folder", name)
		}
		return err
	}
	defer f.Close()
	h := c.W.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	if c.R.Method != http.MethodHead {
		_, err = io.Copy(c.W, f)
	}
	return err
}

func (c *Call) upload() error {
	query := c.R.URL.Query()
	user, err := c.account(query.Get("username"))
	if err != nil {
		return err
	}
	body := route.Lend(c.R.Body)
	content, err := decompress(body, c.R.Header.Get("Content-Encoding"))
	if err != nil {
		return err
	}
	written := []e2bwire.Written{}
	write := func(name string, content io.Reader) error {
		if name == "" {
			return errNoPath
		} else if len(written) == maxFiles {
			return api.TooLarge.Errorf("one request may write %d files, and those have been written", maxFiles)
		}
		name = user.resolve(name)
		written = append(written, e2bwire.Written{Name: path.Base(name), Type: "file", Path: name})
		return c.Sandbox.Write(user.owning(c.ctx()), name, content, 0)
	}
	if kind, params, _ := mime.ParseMediaType(c.R.Header.Get("Content-Type")); kind == "multipart/form-data" {
		err = writeParts(multipart.NewReader(content, params["boundary"]), query.Get("path"), write)
	} else {
		err = write(query.Get("path"), content)
	}
	if fault := body.End(); err != nil {
		return cmp.Or(fault, err)
	}
	return route.WriteJSON(c.W, http.StatusOK, written)
}

func decompress(body io.Reader, encoding string) (io.Reader, error) {
	if encoding == "" || encoding == "identity" {
		return body, nil
	} else if encoding != "gzip" {
		return nil, api.Invalid.Errorf("the only encoding of an upload is gzip")
	}
	plain, err := gzip.NewReader(body)
	if err != nil {
		return nil, api.Invalid.Errorf("the body is not gzip: %v", err)
	}
	return http.MaxBytesReader(nil, plain, maxUpload), nil
}

// writeParts writes a form's files under their names, or its one file at only, which
// may be all that a signature covers.
func writeParts(form *multipart.Reader, only string, write func(name string, content io.Reader) error) error {
	for files := 0; ; {
		part, err := form.NextRawPart()
		switch {
		case err == io.EOF && files > 0: // A wrapped one means that the form was cut short.
			return nil
		case err == io.EOF:
			return api.Invalid.Errorf("the form has no part named file")
		case err != nil:
			return api.Invalid.Errorf("the form cannot be read: %.200s", err)
		case part.FormName() != "file":
			continue
		case only != "" && files > 0:
			return api.Invalid.Errorf("a request with a path takes one file, and that has been written")
		}
		// FileName would drop the folders.
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := write(cmp.Or(only, params["filename"]), part); err != nil {
			return err
		}
		files++
	}
}
