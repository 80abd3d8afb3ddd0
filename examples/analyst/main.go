// Command analyst has a model answer a question about the CSV files in an S3 bucket,
// with a chart. The sandbox needs python3 with matplotlib, from this machine or -image.
//
//	go run ./examples/analyst -provider anthropic -model MODEL -bucket acme-sales -prefix 2025/ 'Which region grew most?'
//
// If it is stopped, the same command goes on. To start afresh, give another -name.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/sandbox"
	_ "github.com/paddock-sandbox/paddock/sandbox/cloud" // for buckets
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/snapshot"
)

var (
	bucket   = flag.String("bucket", "", "the S3 bucket, read with your AWS credentials")
	prefix   = flag.String("prefix", "", "the folder of the CSV files in it")
	endpoint = flag.String("endpoint", "", "the URL of the S3 server, if not Amazon's")
	name     = flag.String("name", "analyst", "the name of the task")
	image    = flag.String("image", "", "an OCI image in place of this machine's /usr")
	out      = flag.String("out", "chart.png", "where to save the chart")
)

func main() {
	if flag.Parse(); *bucket == "" || flag.NArg() != 1 {
		log.Fatal("give -provider, -model, -bucket and one question")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := analyse(ctx, flag.Arg(0))
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func analyse(ctx context.Context, question string) (err error) {
	model, err := newModel()
	if err != nil {
		return err
	}
	// The host fetches the bucket, so the sandbox needs neither network nor credentials.
	entry := map[string]string{"type": "s3_mount", "bucket": *bucket, "prefix": *prefix, "endpoint_url": *endpoint}
	text, _ := json.Marshal(map[string]any{"entries": map[string]any{"data": entry}}) // it is only strings
	manifest, err := sandbox.ParseManifest(text, "")
	if err != nil {
		return err
	}
	backend, err := local.New(local.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backend.Close()) }()

	res, err := agent.Run(ctx, backend, agent.Task{
		Prompt:       question,
		Instructions: "The CSV files are in data/. Answer from them, and save a chart that shows the answer as chart.png.",
		Model:        model,
		Sandbox:      sandbox.Config{Name: *name, Image: *image, Manifest: manifest, Fetch: sandbox.FetchConfig{HostCredentials: true}},
		Observe:      showCall,
	})
	if err != nil {
		return err
	}
	fmt.Printf("answer: %q\n", res.Answer)
	for _, change := range res.Changes {
		if change.Path == "chart.png" && change.After != nil {
			return save(ctx, change.After)
		}
	}
	return errors.New("the model made no chart.png")
}

// save reads the chart from the task's last snapshot: its sandbox has closed.
func save(ctx context.Context, chart *snapshot.File) error {
	if chart.Size > 32<<20 {
		return errors.New("the chart has over 32 MiB")
	}
	r, err := chart.Open(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	fmt.Println("chart:", *out)
	return os.WriteFile(*out, data, 0o644)
}
