package buckets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"

	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
)

type azureClient struct {
	web
	api *container.Client
}

func connectAzure(s objects.Source) (client, error) {
	c := &azureClient{web: newWeb(s)}
	var err error
	if c.api, err = azureContainer(s, &container.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: c.Client}}); err != nil {
		return nil, err
	}
	return c, nil
}

func azureContainer(s objects.Source, options *container.ClientOptions) (*container.Client, error) {
	ambient := s.Ambient && s.Secret+s.Token+s.Identity == ""
	if text := os.Getenv("AZURE_STORAGE_CONNECTION_STRING"); ambient && text != "" && s.Endpoint == "" &&
		(s.Account == "" || strings.Contains(";"+text+";", ";AccountName="+s.Account+";")) {
		return container.NewClientFromConnectionString(text, s.Bucket, options)
	}
	if s.Account == "" {
		return nil, errors.New("an Azure container needs the name of its storage account")
	}
	endpoint := cmp.Or(s.Endpoint, "https://"+s.Account+".blob.core.windows.net")
	address := endpoint + "/" + s.Bucket
	official := within(endpoint, "core.windows.net", "storage.azure.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn")
	if ambient && os.Getenv("AZURE_STORAGE_ACCOUNT") == s.Account {
		s.Secret = os.Getenv("AZURE_STORAGE_KEY")
		if official {
			s.Token = os.Getenv("AZURE_STORAGE_SAS_TOKEN")
		}
	}
	var identity azcore.TokenCredential
	var err error
	switch {
	case s.Secret != "":
		key, err := container.NewSharedKeyCredential(s.Account, s.Secret)
		if err != nil {
			return nil, errors.New("the Azure account key is not base64")
		}
		return container.NewClientWithSharedKeyCredential(address, key, options)
	case s.Token != "":
		query, err := url.ParseQuery(strings.TrimPrefix(s.Token, "?"))
		if err != nil {
			return nil, errors.New("the Azure SAS token is malformed")
		}
		return container.NewClientWithNoCredential(address+"?"+query.Encode(), options)
	case s.Identity != "" && (!s.Ambient || !official):
		return nil, errors.New("a managed identity needs the host's credentials to be allowed, and one of Azure's own endpoints")
	case s.Identity != "":
		identity, err = azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ID: azidentity.ClientID(s.Identity)})
	case ambient && official:
		identity, err = azidentity.NewDefaultAzureCredential(nil)
	default:
		return container.NewClientWithNoCredential(address, options)
	}
	if err != nil {
		return nil, fmt.Errorf("find the host's Azure credentials: %w", err)
	}
	return container.NewClient(address, identity, options)
}

func (c *azureClient) bucket(ctx context.Context) (*blob.Bucket, error) {
	return azureblob.OpenBucket(ctx, c.api, nil)
}

func (c *azureClient) List(ctx context.Context, prefix string, each func(objects.Object) error) error {
	pages := c.api.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true}})
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return azureError(err)
		}
		for _, item := range value(page.Segment).BlobItems {
			properties := value(item.Properties)
			o := objects.Object{Key: value(item.Name), Size: value(properties.ContentLength), ModTime: value(properties.LastModified)}
			o.Folder = o.Size == 0 && (strings.HasSuffix(o.Key, "/") || marksFolder(item.Metadata))
			if err := each(o); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *azureClient) Read(ctx context.Context, key string) (objects.Object, io.ReadCloser, error) {
	out, err := c.api.NewBlobClient(key).DownloadStream(ctx, nil)
	if err != nil {
		return objects.Object{}, nil, azureError(err)
	}
	return objects.Object{Key: key, Size: size(out.ContentLength), ModTime: value(out.LastModified), Folder: marksFolder(out.Metadata)}, out.Body, nil
}

// marksFolder recognises the empty blobs that are folders in Data Lake accounts.
func marksFolder(metadata map[string]*string) bool {
	for name, v := range metadata {
		if strings.EqualFold(name, "hdi_isfolder") && value(v) == "true" {
			return true
		}
	}
	return false
}

// azureError drops the request's URL, which may hold a SAS token.
func azureError(err error) error {
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return &serviceError{refusal.StatusCode, refusal.ErrorCode}
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
