package snapblob

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

// Bucket is a [Store] on an object store. A lease is an object that its owner keeps
// writing, and is judged by the store's clock alone.
type Bucket struct {
	Blobs *blob.Bucket
	// LeaseLife is how long a lease outlives its last renewal: two minutes if zero.
	// All who share a store must agree on it.
	LeaseLife time.Duration
}

func (b Bucket) life() time.Duration { return cmp.Or(b.LeaseLife, 2*time.Minute) }

func (b Bucket) Put(ctx context.Context, key string, parts ...[]byte) error {
	return b.Blobs.WriteAll(ctx, key, bytes.Join(parts, nil), &blob.WriterOptions{ContentType: "application/octet-stream"})
}

func (b Bucket) Read(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	// Services refuse a range that starts past the end, each with its own error.
	r, err := b.Blobs.NewRangeReader(ctx, key, offset, length, nil)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return nil, fmt.Errorf("%s: %w", key, fs.ErrNotExist)
	} else if err != nil {
		if attrs, attrErr := b.Blobs.Attributes(ctx, key); attrErr == nil && attrs.Size <= offset {
			return nil, nil
		}
		return nil, err
	}
	defer r.Close() //nolint:errcheck // it was only read
	data := bytes.NewBuffer(make([]byte, 0, max(0, min(length, r.Size()-offset))+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(r, length))
	return data.Bytes(), err
}

func (b Bucket) List(ctx context.Context, prefix string) (objects []Object, err error) {
	for list := b.Blobs.List(&blob.ListOptions{Prefix: prefix}); ; {
		o, err := list.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a wrapped one is a broken connection, and the list is not whole
			slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, Object{o.Key, o.Size, o.ModTime})
	}
}

func (b Bucket) Keys(ctx context.Context, prefix string) ([]string, error) {
	objects, err := b.List(ctx, prefix)
	keys := make([]string, len(objects))
	for i, o := range objects {
		keys[i] = o.Key
	}
	return keys, err
}

func (b Bucket) Delete(ctx context.Context, key string) error {
	if err := b.Blobs.Delete(ctx, key); gcerrors.Code(err) != gcerrors.NotFound {
		return err
	}
	return nil
}

func (b Bucket) Leases(ctx context.Context) (live []string, err error) {
	objects, err := b.List(ctx, leasePrefix)
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(o Object) bool { return !IsOwn(leasePrefix, o.Key) })
	var now time.Time // the caller's own lease keeps this moving
	for _, o := range objects {
		if o.Time.After(now) {
			now = o.Time
		}
	}
	for _, o := range objects {
		if now.Sub(o.Time) <= b.life() {
			live = append(live, strings.TrimPrefix(o.Key, leasePrefix))
		} else if err := b.Delete(ctx, o.Key); err != nil {
			return nil, err
		}
	}
	return live, nil
}

func (b Bucket) Lease(ctx context.Context, kind string) (Lease, error) {
	l := &bucketLease{bucket: b, name: kind + "-" + randomName(), renewed: time.Now(), done: make(chan struct{})}
	if err := b.Put(ctx, leasePrefix+l.name); err != nil {
		return nil, err
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go l.renew(ctx)
	return l, nil
}

type bucketLease struct {
	bucket Bucket
	name   string
	stop   context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	renewed time.Time
}

func (l *bucketLease) Name() string { return l.name }

func (l *bucketLease) renew(ctx context.Context) {
	defer close(l.done)
	period := l.bucket.life() / 8
	for tick := time.Tick(period); l.Check() == nil; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		start := time.Now()
		attempt, cancel := context.WithTimeout(ctx, 2*period)
		if l.bucket.Put(attempt, leasePrefix+l.name) == nil && l.Check() == nil {
			l.mu.Lock()
			l.renewed = start
			l.mu.Unlock()
		}
		cancel()
	}
}

// Check gives up at half the life. It asks the wall clock too, since the monotonic
// one stands still while a machine sleeps.
func (l *bucketLease) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if max(time.Since(l.renewed), time.Since(l.renewed.Round(0))) > l.bucket.life()/2 {
		l.renewed = time.Time{}
		return errors.New("contact with the snapshot store was lost for too long")
	}
	return nil
}

func (l *bucketLease) Release() {
	l.stop()
	<-l.done
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = l.bucket.Delete(ctx, leasePrefix+l.name) // otherwise it expires
}
