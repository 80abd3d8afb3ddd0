package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/textfile"
)

var providerDomains = map[objects.Provider]string{
	objects.S3: "s3.amazonaws.com", objects.R2: "r2.cloudflarestorage.com",
	objects.GCS: "storage.googleapis.com", objects.Azure: "blob.core.windows.net",
}

func (j *job) bucket(ctx context.Context) error {
	e, k := j.entry, kinds[j.entry.kind]
	source := objects.Source{Provider: k.provider, Ambient: j.Access.Credentials && !e.anonymous, Dial: j.Access.Dial}
	fill := func(values map[string]string) {
		for _, f := range k.fields {
			if f.into != nil && values[f.name] != "" {
				*f.into(&source) = values[f.name]
			}
		}
	}
	fill(e.fields)
	server := &url.URL{Scheme: "https", Host: strings.TrimPrefix(source.Account+"."+providerDomains[k.provider], ".")}
	if source.Endpoint != "" {
		var err error
		if server, err = url.Parse(source.Endpoint); err != nil {
			return err
		}
	}
	credentials, err := j.credentials(ctx, server)
	if err != nil {
		return err
	}
	fill(credentials)
	if source.Identity != "" && !source.Ambient {
		return refusal("the host's managed identity")
	}
	if file := e.fields["service_account_file"]; file != "" {
		if source.ServiceAccount, err = j.keyFile(file); err != nil {
			return fmt.Errorf("service_account_file: %w", err)
		}
	}
	reader, err := objects.Open(ctx, source)
	if err == nil {
		defer reader.Close() //nolint:errcheck // it only read
		err = j.objects(ctx, reader, strings.TrimLeft(e.fields["prefix"], "/"))
	}
	if err != nil {
		return conceal(fmt.Errorf("bucket %s: %w", source.Bucket, err), credentials)
	}
	return nil
}

// keyFile follows links, as mounted secrets have them: its content goes into no sandbox.
func (j *job) keyFile(path string) (string, error) {
	if !j.Access.Paths {
		return "", refusal("a path on the host")
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	key, err := textfile.Read(f, maxField)
	if err == nil && len(key) == 0 {
		err = errors.New("the file is empty")
	}
	return string(key), err
}

// objects fetches the object that prefix names, or else all that is in that folder.
func (j *job) objects(ctx context.Context, reader objects.Reader, prefix string) error {
	folder := prefix
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		// Those who may only list a folder are refused, not told that it is no object.
		if err := j.object(ctx, reader, prefix, "."); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) || len(j.items) > 0 {
			return err
		}
		folder += "/"
	}
	if err := j.addFolder(".", time.Time{}); err != nil {
		return err
	}
	found := false
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelObjects)
	err := reader.List(groupCtx, folder, func(o objects.Object) error {
		name, inside := strings.CutPrefix(o.Key, folder)
		if found = true; o.Folder {
			name = strings.TrimSuffix(name, "/")
		}
		switch {
		case inside && name == "" && o.Folder:
			return j.addFolder(".", o.ModTime)
		case !inside || name == "." || !fstree.ValidPath(name):
			return fmt.Errorf("the key %.200q cannot be a path inside the entry", o.Key)
		case o.Folder:
			return j.addFolder(name, o.ModTime)
		}
		group.Go(func() error { return j.object(groupCtx, reader, o.Key, name) })
		return groupCtx.Err()
	})
	if err != nil {
		group.Go(func() error { return err }) // stops the others
	}
	if err = group.Wait(); err == nil && !found && prefix != "" {
		return fmt.Errorf("no object is at or under %q: %w", prefix, fs.ErrNotExist)
	}
	return err
}

func (j *job) object(ctx context.Context, reader objects.Reader, key, name string) error {
	select {
	case j.downloads <- struct{}{}:
		defer func() { <-j.downloads }()
	case <-ctx.Done():
		return ctx.Err()
	}
	o, body, err := reader.Read(ctx, key)
	if err == nil {
		defer body.Close()
		if err = fs.ErrNotExist; !o.Folder {
			err = j.addFile(&item{Entry: fstree.Entry{Path: name, Mode: 0o644, Size: o.Size, ModTime: nanos(o.ModTime)}}, body)
		}
	}
	if err != nil {
		return fmt.Errorf("object %.200q: %w", key, err)
	}
	return nil
}
