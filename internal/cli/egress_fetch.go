package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/script/fetch"
)

// egressLabel starts the label in which a run keeps its firewall. Continuations store it.
const egressLabel = "egress "

// keptEgress holds the names of secrets, and never their values.
type keptEgress struct {
	egressOptions
	// Digest is of the policy and the upstream CAs.
	Digest string `json:"digest"`
}

// giveFetch lets the host's runs fetch under the flags, if those name a policy. A
// digest is that of a paused run, which the files must still have.
func (h *host) giveFetch(ctx context.Context, o egressOptions, digest string) error {
	if o.Policy == "" {
		if !reflect.ValueOf(o).IsZero() {
			return errors.New("the firewall's flags need --policy: without one a program has no fetch")
		}
		return nil
	}
	config, done, err := o.config(ctx)
	if err != nil {
		return err
	}
	h.closers = append(h.closers, func() {
		if err := done(); err != nil {
			warn("%v", err)
		}
	})
	policy, err := json.Marshal(config.Policy)
	if err != nil {
		return err
	}
	kept := keptEgress{o, fmt.Sprintf("%x", sha256.Sum256(append(policy, config.UpstreamCAs...)))}
	if digest != "" && digest != kept.Digest {
		return fmt.Errorf("the policy in %s, or the upstream CAs, are not as they were when the run paused", o.Policy)
	}
	for _, path := range []*string{&kept.Policy, &kept.UpstreamCA, &kept.Audit} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	label, marshalErr := json.Marshal(kept)
	gateway, gatewayErr := egress.NewGateway(config)
	if err := errors.Join(err, marshalErr, gatewayErr); err != nil {
		return err
	}
	h.closers = append(h.closers, func() { _ = gateway.Close() }) // it cannot fail
	h.functions, h.labels = fetch.Functions(fetch.Config{Transport: askFirst{gateway}}), []string{egressLabel + string(label)}
	return nil
}

// restoreFetch gives a paused run the firewall that it had.
func (h *host) restoreFetch(ctx context.Context, labels []string) error {
	for _, label := range labels {
		if text, ok := strings.CutPrefix(label, egressLabel); ok {
			var kept keptEgress
			if err := json.Unmarshal([]byte(text), &kept); err != nil {
				return err
			}
			return h.giveFetch(ctx, kept.egressOptions, kept.Digest)
		}
	}
	return nil
}

// askFirst puts fetch under the run's --ask rules, like any other function.
type askFirst struct{ http.RoundTripper }

func (a askFirst) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := approval.Check(req.Context(), []string{"fetch", fetch.Name}); err != nil {
		return nil, err
	}
	return a.RoundTripper.RoundTrip(req)
}
