package buckets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
)

// s3Client speaks S3's protocol: to S3 and its likes, to R2, and to GCS with an HMAC key.
type s3Client struct {
	web
	api    *s3.Client
	name   string
	region atomic.Pointer[string] // where the server said that the bucket is
}

func connectS3(ctx context.Context, s objects.Source) (client, error) {
	if (s.KeyID == "") != (s.Secret == "") || s.Token != "" && s.KeyID == "" {
		return nil, errors.New("an access key needs both its id and its secret")
	}
	switch s.Provider {
	case objects.R2:
		if s.Account == "" && s.Endpoint == "" {
			return nil, errors.New("an R2 bucket needs the account's id")
		}
		s.Region, s.Endpoint = "auto", cmp.Or(s.Endpoint, "https://"+s.Account+".r2.cloudflarestorage.com")
	case objects.GCS:
		s.Region, s.Endpoint = cmp.Or(s.Region, "auto"), cmp.Or(s.Endpoint, gcsEndpoint)
	}
	cfg := aws.Config{Credentials: aws.AnonymousCredentials{}}
	if s.KeyID != "" {
		cfg.Credentials = credentials.NewStaticCredentialsProvider(s.KeyID, s.Secret, s.Token)
	} else if s.Ambient {
		var err error
		if cfg, err = config.LoadDefaultConfig(ctx); err != nil {
			return nil, fmt.Errorf("load the host's AWS configuration: %w", err)
		}
	}
	c := &s3Client{web: newWeb(s), name: s.Bucket}
	c.api = s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.Region = cmp.Or(s.Region, cfg.Region, "us-east-1")
		o.HTTPClient, o.Logger = c.Client, logging.Nop{}
		if s.Endpoint != "" {
			o.BaseEndpoint = &s.Endpoint
		}
		if o.BaseEndpoint != nil {
			// Few servers but Amazon's know host-style addresses and trailing checksums.
			o.UsePathStyle = true
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
		if s.Provider == objects.GCS {
			o.APIOptions = append(o.APIOptions, dropAcceptEncoding)
		}
	})
	return c, nil
}

// dropAcceptEncoding keeps that header out of the signature: Google's front end
// rewrites it before the signature is checked.
func dropAcceptEncoding(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("DropAcceptEncoding",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			if request, ok := in.Request.(*smithyhttp.Request); ok {
				request.Header.Del("Accept-Encoding")
			}
			return next.HandleFinalize(ctx, in)
		}), "Signing", middleware.Before)
}

func (c *s3Client) bucket(ctx context.Context) (*blob.Bucket, error) {
	return s3blob.OpenBucket(ctx, c.api, c.name, &s3blob.Options{RequestChecksumCalculation: c.api.Options().RequestChecksumCalculation})
}

// call makes a request, and once more if the answer names another region.
func call[In, Out any](ctx context.Context, c *s3Client, operation func(context.Context, In, ...func(*s3.Options)) (Out, error), in In) (Out, error) {
	for again := true; ; again = false {
		out, err := operation(ctx, in, func(o *s3.Options) { o.Region = cmp.Or(value(c.region.Load()), o.Region) })
		refusal, ok := errors.AsType[*smithyhttp.ResponseError](err)
		if !ok || refusal.HTTPStatusCode() < http.StatusMultipleChoices {
			return out, err
		}
		region := refusal.Response.Header.Get("X-Amz-Bucket-Region")
		if again && region != "" && region != c.api.Options().Region && label().MatchString(region) {
			c.region.Store(&region)
			continue
		}
		brief := &serviceError{status: refusal.HTTPStatusCode()}
		if api, ok := errors.AsType[smithy.APIError](err); ok {
			brief.detail = api.ErrorCode() + ": " + api.ErrorMessage()
		}
		return out, brief
	}
}

func (c *s3Client) List(ctx context.Context, prefix string, each func(objects.Object) error) error {
	in := &s3.ListObjectsV2Input{Bucket: &c.name, Prefix: &prefix}
	for {
		page, err := call(ctx, c, c.api.ListObjectsV2, in)
		if err != nil {
			return err
		}
		for _, o := range page.Contents {
			key, size := value(o.Key), value(o.Size)
			if err := each(objects.Object{Key: key, Size: size, ModTime: value(o.LastModified), Folder: size == 0 && strings.HasSuffix(key, "/")}); err != nil {
				return err
			}
		}
		if in.ContinuationToken = page.NextContinuationToken; value(in.ContinuationToken) == "" {
			if value(page.IsTruncated) {
				return errors.New("the server cut the listing short, and gave no way to go on")
			}
			return nil
		}
	}
}

func (c *s3Client) Read(ctx context.Context, key string) (objects.Object, io.ReadCloser, error) {
	out, err := call(ctx, c, c.api.GetObject, &s3.GetObjectInput{Bucket: &c.name, Key: &key})
	if err != nil {
		return objects.Object{}, nil, err
	}
	return objects.Object{Key: key, Size: size(out.ContentLength), ModTime: value(out.LastModified)}, out.Body, nil
}
