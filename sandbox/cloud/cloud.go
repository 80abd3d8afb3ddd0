// Package cloud links the clients for S3, Cloudflare R2, Google Cloud Storage and
// Azure Blob, which a program that uses no bucket can do without. Manifests with
// bucket entries need it to be imported:
//
//	import _ "github.com/paddock-sandbox/paddock/sandbox/cloud"
package cloud

import (
	"context"

	"gocloud.dev/blob"

	"github.com/paddock-sandbox/paddock/internal/buckets"
)

// OpenBucket opens a bucket for a snapshot store, with the host's credentials. The
// URL's path goes before every key, and only Azure's and R2's account are required:
//
//	s3://BUCKET/PREFIX?region=R&endpoint=URL
//	r2://BUCKET/PREFIX?account=ID&endpoint=URL
//	gs://BUCKET/PREFIX?endpoint=URL
//	azblob://CONTAINER/PREFIX?account=NAME&endpoint=URL
//
// The caller closes it. On GCS it cannot copy, sign URLs, or write over 256 MiB at once.
func OpenBucket(ctx context.Context, url string) (*blob.Bucket, error) {
	return buckets.OpenURL(ctx, url)
}
