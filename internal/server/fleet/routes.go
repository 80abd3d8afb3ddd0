package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

var idempotencyKey = []route.Param{{Name: "Idempotency-Key", Type: "string", Doc: "While the sandbox exists, the same request with the same key returns it."}}

// Routes adds the routes of a sandbox's life.
func (f *Fleet) Routes(a *route.API) {
	op := func(id, pattern, summary string) route.Op {
		return route.Op{ID: id, Pattern: pattern, Need: route.Work, Tag: "Sandboxes", Summary: summary}
	}
	creating := func(o route.Op, maxBody int64) route.Op {
		o.Status, o.Headers, o.MaxBody = 201, idempotencyKey, maxBody
		return o
	}
	route.Handle(a, creating(op("createSandbox", "POST /v1/sandboxes", "Create a sandbox"), 32<<20), f.serveCreate)
	route.Handle(a, creating(op("forkSandbox", "POST /v1/sandboxes/{sandbox}/fork", "Create a copy of a sandbox"), 128<<10),
		func(r *route.Request, in *api.Fork) (*api.Sandbox, error) {
			return shown(f.Fork(r.Context(), r.Caller, ref(r), Spec{Name: in.Name, Metadata: in.Metadata, Timeout: seconds(in.TimeoutSeconds), Idempotency: idempotency(r, in)}))
		})

	list := op("listSandboxes", "GET /v1/sandboxes", "List sandboxes, newest first")
	list.Query = []route.Param{{Name: "cursor", Type: "string"}, {Name: "limit", Type: "integer", Doc: "From 1 to 1,000, which is the default."}}
	route.Handle(a, list, f.serveList)
	route.Handle(a, op("getSandbox", "GET /v1/sandboxes/{sandbox}", "Describe a sandbox, without waking it"),
		func(r *route.Request, _ *route.None) (*api.Sandbox, error) {
			return shown(f.Get(r.Context(), r.Caller.Tenant, ref(r)))
		})
	route.Handle(a, op("deleteSandbox", "DELETE /v1/sandboxes/{sandbox}", "Delete a sandbox, with its automatic snapshots"),
		func(r *route.Request, _ *route.None) (*route.None, error) {
			return nil, f.Delete(r.Context(), r.Caller, ref(r))
		})

	step := func(verb, summary string, do func(context.Context, route.Caller, string) (Info, error)) {
		route.Handle(a, op(verb+"Sandbox", "POST /v1/sandboxes/{sandbox}/"+verb, summary), func(r *route.Request, _ *route.None) (*api.Sandbox, error) {
			return shown(do(r.Context(), r.Caller, ref(r)))
		})
	}
	step("pause", "Freeze a sandbox's processes, and save its files", f.Pause)
	step("resume", "Wake a sandbox", f.Resume)
	step("stop", "End a sandbox's processes, and save its files", f.Stop)
	route.Handle(a, op("renewSandbox", "POST /v1/sandboxes/{sandbox}/renew", "Wake a sandbox, and set when it expires"),
		func(r *route.Request, in *api.Renewal) (*api.Sandbox, error) {
			return shown(f.Renew(r.Context(), r.Caller, ref(r), seconds(in.TimeoutSeconds)))
		})
	route.Handle(a, op("rollBackSandbox", "POST /v1/sandboxes/{sandbox}/rollback", "Replace a sandbox's files with those of a snapshot"),
		func(r *route.Request, in *api.Rollback) (*api.Sandbox, error) {
			return shown(f.Rollback(r.Context(), r.Caller, ref(r), *in))
		})

	route.Handle(a, op("revokeTokens", "DELETE /v1/sandboxes/{sandbox}/tokens", "Revoke the URLs of a sandbox's ports, and the tokens of E2B's clients"),
		func(r *route.Request, _ *route.None) (*route.None, error) {
			return nil, f.RevokeTokens(r.Context(), r.Caller, ref(r))
		})

	route.Handle(a, op("getPolicy", "GET /v1/sandboxes/{sandbox}/policy", "Read a sandbox's egress policy"),
		func(r *route.Request, _ *route.None) (*api.Policy, error) {
			i, err := f.Get(r.Context(), r.Caller.Tenant, ref(r))
			if err != nil {
				return nil, err
			}
			return f.policyOf(r.Context(), i)
		})
	route.Handle(a, op("setPolicy", "PUT /v1/sandboxes/{sandbox}/policy", "Replace a sandbox's egress policy"), f.serveSetPolicy)
	route.Handle(a, op("listImages", "GET /v1/images", "List the names of the images on offer"),
		func(*route.Request, *route.None) (*api.List[string], error) {
			return &api.List[string]{Items: f.Images()}, nil
		})
}

func ref(r *route.Request) string { return r.PathValue("sandbox") }

// seconds does not overflow: what is too long stays too long.
func seconds(n int) time.Duration { return time.Duration(min(n, 1<<30)) * time.Second }

func shown(i Info, err error) (*api.Sandbox, error) { return &i.Sandbox, err }

func idempotency(r *route.Request, body any) Idempotency {
	key := r.Header.Get(idempotencyKey[0].Name)
	if key == "" {
		return Idempotency{}
	}
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode([]any{r.URL.Path, body}) // It has just been decoded.
	return Idempotency{key, hex.EncodeToString(digest.Sum(nil))}
}

// document returns the text of a value that is either a document or a string that holds one.
func document(value api.JSON) []byte {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return []byte(text)
	}
	return value
}

func given(value api.JSON) bool { return value != nil && string(value) != "null" }

func parsePolicy(value api.JSON) (egress.Policy, error) {
	p, err := egress.ParsePolicy(document(value))
	if err != nil {
		return p, api.Invalid.Errorf("the policy: %v", err)
	}
	return p, nil
}

func (f *Fleet) serveCreate(r *route.Request, in *api.NewSandbox) (*api.Sandbox, error) {
	s, err := SpecOf(in)
	if err != nil {
		return nil, err
	}
	s.Idempotency = idempotency(r, in)
	return shown(f.Create(r.Context(), r.Caller, s))
}

// SpecOf reads a request for a sandbox.
func SpecOf(in *api.NewSandbox) (s Spec, err error) {
	s = Spec{
		Name: in.Name, Image: in.Image, From: in.From, Env: in.Env, Metadata: in.Metadata, Limits: in.Limits,
		Timeout: seconds(in.TimeoutSeconds), OnExpiry: in.OnExpiry,
	}
	if given(in.Policy) {
		if s.Policy, err = parsePolicy(in.Policy); err != nil {
			return s, err
		}
	}
	if given(in.Manifest) {
		if s.Manifest, err = sandbox.ParseManifest(document(in.Manifest), ""); err != nil {
			return s, api.Invalid.Errorf("the manifest: %v", err)
		}
	}
	return s, nil
}

func (f *Fleet) serveSetPolicy(r *route.Request, in *api.NewPolicy) (*api.Policy, error) {
	p, err := parsePolicy(in.Policy)
	if err != nil {
		return nil, err
	}
	i, err := f.SetPolicy(r.Context(), r.Caller, ref(r), Network{Policy: p})
	if err != nil {
		return nil, err
	}
	return f.policyOf(r.Context(), i)
}

func (f *Fleet) serveList(r *route.Request, _ *route.None) (*api.List[api.Sandbox], error) {
	limit, err := r.Int("limit", 1, 1000, 1000)
	if err != nil {
		return nil, err
	}
	all, err := f.page(r.Context(), r.Caller.Tenant, r.Param("cursor"), limit+1)
	page := &api.List[api.Sandbox]{Items: []api.Sandbox{}}
	if len(all) > limit {
		all, page.Next = all[:limit], all[limit-1].Cursor()
	}
	for _, i := range all {
		page.Items = append(page.Items, i.Sandbox)
	}
	return page, err
}
