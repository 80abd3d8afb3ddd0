// Command phases takes one sandbox through four policies: it installs a package,
// talks to a model, uploads a result, and is closed off. It needs no network, as the
// three services are stand-ins that it starts itself. The sandbox needs pip and curl.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

var phases = []struct{ name, policy, script string }{{
	name: "install packages",
	// Without strict, the sandbox itself would have to trust the stand-in's certificate.
	policy: `{strict: true, allow: [packages.example.com]}`,
	script: `pip install -q https://packages.example.com/words-1.0-py3-none-any.whl && python3 -m words | tee prompt`,
}, {
	name: "reach only the model",
	policy: `
allow:
  model.example.com:
    - match: {method: [POST], path: {exact: /v1/complete}}
      transform: [{headers: {Authorization: "Bearer ${secret:MODEL_KEY}"}}]
    - response: {statusCode: 403}`,
	script: `
curl -s -d @prompt https://model.example.com/v1/complete | tee result
curl -s -w 'its other paths: %{http_code}\n' https://model.example.com/v1/keys
curl -s https://packages.example.com/ || echo 'the package server is gone'`,
}, {
	name: "upload the result",
	policy: `
allow:
  results.example.com:
    - match: {method: [PUT], path: {startsWith: /job-7/}}
      transform: [{headers: {Authorization: "Bearer ${secret:STORE_KEY}"}}]
    - response: {statusCode: 403}`,
	script: `
curl -s -T result https://results.example.com/job-7/
curl -s -T result --path-as-is -o /dev/null -w 'another job: %{http_code}\n' https://results.example.com/job-7/../job-8/`,
}, {
	name:   "close everything",
	policy: `deny-all`,
	script: `curl -s https://results.example.com/ || echo 'no name resolves'`,
}}

func main() {
	backend, err := local.New(local.Config{})
	if err != nil {
		log.Fatal(err)
	}
	err = run(context.Background(), backend, os.Stdout)
	if _ = backend.Close(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, backend sandbox.Backend, out io.Writer) error {
	secrets := egress.Secrets{"MODEL_KEY": {Value: "model-key-of-the-host"}, "STORE_KEY": {Value: "store-key-of-the-host"}}
	services := startServices(secrets)
	defer services.Close()

	sb, err := sandbox.Open(ctx, backend, sandbox.Config{Egress: egress.Config{
		Secrets: secrets,
		// Real services need neither of these.
		Resolve: services.addresses(), UpstreamCAs: services.certificate(),
	}})
	if err != nil {
		return err
	}
	defer sb.Close() //nolint:errcheck // it has nothing to keep

	for i, phase := range phases {
		policy, err := egress.ParsePolicy([]byte(phase.policy))
		if err != nil {
			return err
		}
		// Whatever an earlier phase left running loses its connections here.
		if err := sb.SetPolicy(policy); err != nil {
			return err
		}
		res, err := sb.Run(ctx, sandbox.Shell(phase.script))
		if err != nil {
			return err
		} else if res.ExitCode != 0 {
			return fmt.Errorf("%s: status %d: %s", phase.name, res.ExitCode, res.Stderr)
		}
		if _, err := fmt.Fprintf(out, "%d. %s\n   %s\n", i+1, phase.name, strings.ReplaceAll(strings.TrimSpace(string(res.Stdout)), "\n", "\n   ")); err != nil {
			return err
		}
	}
	return nil
}
