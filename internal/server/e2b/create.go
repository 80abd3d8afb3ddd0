package e2b

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/envd"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/firewall"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

const (
	defaultTimeout = 5 * time.Minute
	// maxCommands is how many may run at once, since each is a background process.
	maxCommands = 128
	maxForks    = 20
	// formatVersion is that of what is kept with a sandbox.
	formatVersion = 1
)

// defaultTemplates stand for the default image, unless the operator has one of that name.
var defaultTemplates = []string{"base", "code-interpreter-v1"}

// origin is kept as a sandbox's Extra.
type origin struct {
	Version  int    `json:"version"`
	Template string `json:"e2bTemplate"`
	// Private says that it was made with allowPublicTraffic: false.
	Private bool `json:"e2bPrivate,omitempty"`
}

// rules are kept as the Source of a sandbox's network, without the values of headers.
type rules struct {
	Version int `json:"version"`
	e2bwire.NetworkUpdate
}

func timeoutOf(seconds *int) (time.Duration, error) {
	if seconds == nil {
		return defaultTimeout, nil
	} else if most := int(fleet.MaxTimeout.Seconds()); *seconds < 1 || *seconds > most {
		return 0, api.Invalid.Errorf("the timeout must be from 1 to %d seconds", most)
	}
	return time.Duration(*seconds) * time.Second, nil
}

func isFalse(b *bool) bool { return b != nil && !*b }

func networkOf(in e2bwire.NetworkUpdate) (fleet.Network, error) {
	f, err := firewall.Translate(in.Network, !isFalse(in.AllowInternet))
	if err != nil {
		return fleet.Network{}, err
	}
	in.Network = f.Shown
	source, err := json.Marshal(rules{formatVersion, in})
	return fleet.Network{Policy: f.Policy, Secrets: f.Secrets, Source: source}, err
}

func served(in e2bwire.NewSandbox) error {
	var option string
	switch {
	case in.MCP != nil:
		option = "the option mcp"
	case len(in.IAM) > 0:
		option = "the option iam"
	case len(in.VolumeMounts) > 0:
		option = "volumes"
	case isFalse(in.Secure):
		option = "secure: false. Each sandbox needs its token"
	case in.AutoPause && isFalse(in.AutoPauseMemory):
		option = "a pause on timeout that ends the processes. Leave out the mode"
	default:
		return nil
	}
	return api.Invalid.Errorf("Paddock does not serve %s", option)
}

func (s *service) specOf(in e2bwire.NewSandbox) (spec fleet.Spec, err error) {
	spec = fleet.Spec{Env: in.EnvVars, Metadata: in.Metadata, Home: envd.Home, OnExpiry: api.ExpiryDelete, Limits: api.Limits{Background: maxCommands}}
	if in.AutoPause {
		spec.OnExpiry = api.ExpiryPause
	}
	if err := served(in); err != nil {
		return spec, err
	}
	template := cmp.Or(in.TemplateID, defaultTemplates[0])
	switch images := s.fleet.Images(); {
	case slices.Contains(images, template):
		spec.Image = template
	case api.IsSnapshotID(template):
		spec.From = template
	case !slices.Contains(defaultTemplates, template):
		return spec, api.NotFound.Errorf("there is no template %.80q: use a snapshot's id, or one of %s", template, strings.Join(slices.Concat(defaultTemplates, images), ", "))
	}
	private := isFalse(in.Network.AllowPublicTraffic)
	in.Network.AllowPublicTraffic = nil
	if spec.Timeout, err = timeoutOf(in.Timeout); err != nil {
		return spec, err
	} else if spec.Network, err = networkOf(e2bwire.NetworkUpdate{Network: in.Network, AllowInternet: in.AllowInternet}); err != nil {
		return spec, err
	}
	spec.Extra, err = json.Marshal(origin{formatVersion, template, private})
	return spec, err
}

func (s *service) create(r *request, in e2bwire.NewSandbox) error {
	spec, err := s.specOf(in)
	if err != nil {
		return err
	}
	if spec.Key = r.Header.Get("Idempotency-Key"); spec.Key != "" {
		text, _ := json.Marshal(in) // It was read as JSON.
		spec.Digest = fmt.Sprintf("e2b %x", sha256.Sum256(text))
	}
	i, err := s.fleet.Create(r.Context(), r.by, spec)
	if err != nil {
		return err
	}
	return route.WriteJSON(r.w, http.StatusCreated, s.access(i))
}

// fork reports each copy's failure by itself.
func (s *service) fork(r *request, in e2bwire.Fork) error {
	timeout, err := timeoutOf(in.Timeout)
	count := *cmp.Or(in.Count, new(1))
	if err != nil {
		return err
	} else if count < 1 || count > maxForks {
		return api.Invalid.Errorf("the count must be from 1 to %d", maxForks)
	}
	parent, err := s.fleet.Get(r.Context(), r.by.Tenant, r.sandbox())
	if err != nil {
		return err
	}
	forks := make([]e2bwire.Forked, count)
	for n := range forks {
		if i, err := s.fleet.Fork(r.Context(), r.by, parent.ID, fleet.Spec{Metadata: parent.Metadata, Timeout: timeout}); err != nil {
			forks[n].Error = answer.Plain(r.w, r.Request, err)
		} else {
			forks[n].Sandbox = new(s.access(i))
		}
	}
	return route.WriteJSON(r.w, http.StatusCreated, forks)
}
