// Package blobtest starts real object stores on loopback, each with one empty
// bucket, and stops them when the test ends.
package blobtest

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

const bucketName = "test-bucket"

// A Bucket is a bucket on a running server.
type Bucket struct {
	Source objects.Source // with the endpoint and credentials
	Env    []string       // NAME=value pairs that make the credentials the host's, and rule out all others

	scheme, query string
	put           func(key string, content []byte) error
}

// URL returns the address of a prefix for buckets.OpenURL, which needs Env too.
func (b *Bucket) URL(prefix string) string {
	return b.scheme + "://" + bucketName + "/" + prefix + "?" + b.query + "endpoint=" + url.QueryEscape(b.Source.Endpoint)
}

// Setenv puts Env in the test's own environment. The test cannot be parallel.
func (b *Bucket) Setenv(t testing.TB) {
	for _, pair := range b.Env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// Put stores an object under exactly this key, as another program would.
func (b *Bucket) Put(t testing.TB, key string, content []byte) {
	t.Helper()
	if err := b.put(key, content); err != nil {
		t.Fatalf("put %q: %v", key, err)
	}
}

func isolated(pairs ...string) []string {
	return append([]string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_PROFILE=", "AWS_SESSION_TOKEN=", "AZURE_STORAGE_CONNECTION_STRING=", "AZURE_STORAGE_SAS_TOKEN=",
	}, pairs...)
}

// S3 starts MinIO.
func S3(t testing.TB) *Bucket {
	t.Helper()
	_, err := exec.LookPath("minio")
	testkit.Need(t, err == nil, "minio on PATH (conda-forge minio-server)")
	id, secret, dir := rand.Text()[:20], rand.Text(), t.TempDir()
	endpoint := start(t, "/minio/health/cluster", func(port string) *exec.Cmd {
		cmd := exec.Command("minio", "server", "--quiet", "--address", "127.0.0.1:"+port, filepath.Join(dir, "data"))
		cmd.Env = []string{"HOME=" + dir, "MINIO_ROOT_USER=" + id, "MINIO_ROOT_PASSWORD=" + secret, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_CI_CD=on"}
		return cmd
	})
	api := s3.New(s3.Options{Region: "us-east-1", BaseEndpoint: &endpoint, UsePathStyle: true, Credentials: credentials.NewStaticCredentialsProvider(id, secret, "")})
	if _, err := api.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(bucketName)}); err != nil {
		t.Fatal(err)
	}
	return &Bucket{
		Source: objects.Source{Provider: objects.S3, Bucket: bucketName, Endpoint: endpoint, KeyID: id, Secret: secret},
		Env:    isolated("AWS_ACCESS_KEY_ID="+id, "AWS_SECRET_ACCESS_KEY="+secret),
		scheme: "s3",
		put: func(key string, content []byte) error {
			_, err := api.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new(bucketName), Key: &key, Body: bytes.NewReader(content)})
			return err
		},
	}
}

// Azure starts Azurite.
func Azure(t testing.TB) *Bucket {
	t.Helper()
	_, err := exec.LookPath("node")
	testkit.Need(t, err == nil, "Node 22 on PATH")
	script := filepath.Join(testkit.NodeDir(), "../blobtest/azurite/node_modules/azurite/dist/src/blob/main.js")
	_, err = os.Stat(script)
	testkit.Need(t, err == nil, "Azurite (npm --prefix internal/testkit/blobtest/azurite ci)")
	const account = "testaccount"
	key, dir := base64.StdEncoding.EncodeToString([]byte(rand.Text())), t.TempDir()
	endpoint := start(t, "/", func(port string) *exec.Cmd {
		cmd := exec.Command("node", script, "--blobHost", "127.0.0.1", "--blobPort", port, "--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent")
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "AZURITE_ACCOUNTS=" + account + ":" + key}
		return cmd
	}) + "/" + account
	credential, err := container.NewSharedKeyCredential(account, key)
	if err != nil {
		t.Fatal(err)
	}
	api, err := container.NewClientWithSharedKeyCredential(endpoint+"/"+bucketName, credential, nil)
	if err == nil {
		_, err = api.Create(t.Context(), nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &Bucket{
		Source: objects.Source{Provider: objects.Azure, Bucket: bucketName, Account: account, Endpoint: endpoint, Secret: key},
		Env:    isolated("AZURE_STORAGE_ACCOUNT="+account, "AZURE_STORAGE_KEY="+key),
		scheme: "azblob", query: "account=" + account + "&",
		put: func(key string, content []byte) error {
			_, err := api.NewBlockBlobClient(key).UploadBuffer(t.Context(), content, nil)
			return err
		},
	}
}

// GCS starts fake-gcs-server, an emulator that checks no credentials.
func GCS(t testing.TB) *Bucket {
	t.Helper()
	testkit.Slow(t) // it has to be compiled
	_, err := exec.LookPath("fake-gcs-server")
	testkit.Need(t, err == nil, "fake-gcs-server on PATH (go install github.com/fsouza/fake-gcs-server@v1.56.1)")
	endpoint := start(t, "/storage/v1/b", func(port string) *exec.Cmd {
		cmd := exec.Command("fake-gcs-server", "-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory", "-data", "", "-log-level", "error")
		cmd.Env = []string{}
		return cmd
	})
	post := func(path, kind string, body []byte) error {
		response, err := http.Post(endpoint+path, kind, bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if reply, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
			t.Fatalf("POST %s: %s %s", path, response.Status, reply)
		}
		return nil
	}
	if err := post("/storage/v1/b", "application/json", []byte(`{"name":"`+bucketName+`"}`)); err != nil {
		t.Fatal(err)
	}
	return &Bucket{
		Source: objects.Source{Provider: objects.GCS, Bucket: bucketName, Endpoint: endpoint},
		Env:    isolated(),
		scheme: "gs",
		put: func(key string, content []byte) error {
			return post("/upload/storage/v1/b/"+bucketName+"/o?uploadType=media&name="+url.QueryEscape(key), "application/octet-stream", content)
		},
	}
}

// start runs a server on a free port, and returns its URL once it answers on the path.
func start(t testing.TB, path string, command func(port string) *exec.Cmd) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	cmd, endpoint := command(port), "http://127.0.0.1:"+port
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &output, &output, dieWithParent()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-ended
	})
	probe := &http.Client{Timeout: 10 * time.Second}
	for deadline := time.After(2 * time.Minute); ; {
		if response, err := probe.Get(endpoint + path); err == nil {
			response.Body.Close()
			if response.StatusCode < 500 {
				return endpoint
			}
		}
		select {
		case <-ended:
			t.Fatalf("%s ended:\n%s", cmd, &output)
		case <-deadline:
			t.Fatalf("%s does not answer", cmd)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
