package e2b

import (
	"crypto/subtle"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/envd"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// A token starts with its sandbox's id. So one that is missing or another's is refused
// without a look at which sandboxes exist, and a forged one is as that of a dead sandbox.
func accessToken(i fleet.Info) string  { return i.ID + "-" + i.Token("e2b access") }
func trafficToken(i fleet.Info) string { return i.ID + "-" + i.Token("e2b traffic") }

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// authenticate returns the sandbox whose token or signature a request bears.
func (s *service) authenticate(r *http.Request, of envd.Route) (fleet.Info, error) {
	id, given, tokenOf := r.Header.Get(e2bwire.HeaderSandbox), r.Header.Get(e2bwire.HeaderAccessToken), accessToken
	if given == "" && of.Traffic {
		given, tokenOf = r.Header.Get(e2bwire.HeaderTrafficToken), trafficToken
	} else if given == "" && of.Signed != "" && r.URL.Query().Has("signature") {
		return s.signer(r, of.Signed)
	}
	if !strings.HasPrefix(given, id+"-") {
		return fleet.Info{}, api.Unauthorized.Errorf("the request needs a sandbox's id in %s, and its token in %s", e2bwire.HeaderSandbox, e2bwire.HeaderAccessToken)
	}
	i, err := s.fleet.Find(r.Context(), id)
	if err == nil && !same(given, tokenOf(i)) {
		return fleet.Info{}, answer.Gone
	}
	return i, orGone(err)
}

func orGone(err error) error {
	if err != nil && route.Classify(err).Code == api.NotFound.Name {
		return answer.Gone
	}
	return err
}

// signer tries each sandbox, since a signed URL names none. It tries only those with
// processes, so that a stranger's request costs little.
func (s *service) signer(r *http.Request, operation string) (fleet.Info, error) {
	query := r.URL.Query()
	path, user, expiry, signature := query.Get("path"), query.Get("username"), query.Get("signature_expiration"), query.Get("signature")
	if len(path)+len(user)+len(expiry) > fstree.MaxPath {
		return fleet.Info{}, api.Invalid.Errorf("the path is longer than %d bytes", fstree.MaxPath)
	} else if strings.Contains(user, ":") { // It could take a part of the path that was signed.
		return fleet.Info{}, api.Invalid.Errorf("a user's name cannot hold a colon")
	} else if last, err := strconv.ParseInt(expiry, 10, 64); expiry != "" && (err != nil || last < time.Now().Unix()) {
		return fleet.Info{}, api.Unauthorized.Errorf("the signature has expired")
	}
	running, err := s.fleet.Running(r.Context())
	if err != nil {
		return fleet.Info{}, err
	}
	for _, i := range running {
		if same(signature, e2bwire.Signature(path, operation, user, accessToken(i), expiry)) {
			return i, nil
		}
	}
	return fleet.Info{}, api.Unauthorized.Errorf("the signature is not valid, or its sandbox has ended or stopped")
}

// admit authenticates a call to a sandbox, and counts it against its tenant.
func (s *service) admit(w *route.Writer, r *http.Request, of envd.Route) (_ fleet.Info, done func(), _ error) {
	i, err := s.authenticate(r, of)
	if err == nil {
		w.Key = api.Key{Tenant: i.Tenant}
		_, done, err = s.gate.AdmitTenant(r.Context(), i.Tenant)
	}
	return i, done, err
}

func (s *service) withToken(of envd.Route) http.HandlerFunc {
	return func(plain http.ResponseWriter, r *http.Request) {
		w := route.Track(plain)
		i, done, err := s.admit(w, r, of)
		if err == nil {
			defer done()
			err = s.serve(w, r, of, i)
		}
		if err != nil {
			of.Fail(w, r, err)
		}
	}
}

func (s *service) serve(w http.ResponseWriter, r *http.Request, of envd.Route, i fleet.Info) error {
	if r.ContentLength > of.MaxBody {
		return &http.MaxBytesError{Limit: of.MaxBody}
	}
	l, err := s.fleet.Use(r.Context(), i.Tenant, i.ID)
	if err != nil {
		return orGone(err)
	}
	r = r.WithContext(r.Context()) // The server keeps the original, with its own body.
	r.Body = route.LimitBody(w, r, of.MaxBody)
	return of.Serve(&envd.Call{W: w, R: r, Sandbox: l.Sandbox, About: summary(i), State: fleet.Attached[envd.State](l), Explain: s.fleet.Explain})
}

// health is the one call to a sandbox that does not wake it.
func (s *service) health(plain http.ResponseWriter, r *http.Request) {
	w := route.Track(plain)
	i, done, err := s.admit(w, r, envd.Route{})
	if err == nil {
		if done(); stateOf(i) != running {
			err = answer.Gone
		}
	}
	if err != nil {
		answer.Fail(w, r, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
