package egress

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

const asking = `allow: {api.test: [
	{match: {path: {exact: /hurry}}, ask: {timeout: 50ms}},
	{ask: true, transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]}]}`

func TestAsk(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		var arrived atomic.Int32
		asked, verdicts, answers := make(chan Approval, 1), make(chan error), make(chan answer)
		r := newRig(t, asking, Config{
			Limits: Limits{Approvals: 1},
			Resolve: hosts{"api.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
				arrived.Add(1)
				report(w, r)
			})},
			Ask: func(ctx context.Context, a Approval) error {
				asked <- a
				select {
				case err := <-verdicts:
					return err
				case <-ctx.Done():
					return nil // too late to count
				}
			},
		})
		c := r.client(http2)
		start := func(path, body string) (Approval, shownRequest) {
			go func() { answers <- send(c, request("POST", "https://api.test"+path, strings.NewReader(body))) }()
			a := <-asked
			var shown []shownRequest
			if err := json.Unmarshal(a.Arguments, &shown); err != nil || strings.Contains(string(encodeJSON(a)), secret) {
				t.Fatalf("%s: %v", encodeJSON(a), err)
			}
			return a, shown[0]
		}

		a, shown := start("/pay?to=x", "100")
		if shown.Method != "POST" || shown.URL != "https://api.test/pay?to=x" || shown.Body != "100" || !strings.HasPrefix(string(a.Payload), `{"kind":"approval","rule":"allow[\"api.test\"][1]"`) {
			t.Errorf("approval: %s", encodeJSON(a))
		}
		get(c, "https://api.test/second").want(t, 429, "too many")
		verdicts <- errors.New("too much")
		(<-answers).want(t, 403, "too much")

		long := "x" + strings.Repeat("é", maxShownBody)
		if _, shown = start("/", long); !shown.BodyTruncated || shown.Body != long[:maxShownBody-1] || arrived.Load() != 0 {
			t.Errorf("%d bytes are shown, and %d requests have arrived", len(shown.Body), arrived.Load())
		}
		verdicts <- nil
		(<-answers).want(t, 200, "with key "+long)
		r.wantRecords("https api.test deny limit", "https api.test deny not-approved", "https api.test transform approved")

		if _, shown = start("/", "\xff"); string(shown.BodyBase64) != "\xff" {
			t.Errorf("shown: %+v", shown)
		}
		r.setPolicy("deny-all")
		if a := <-answers; a.StatusCode == 200 || arrived.Load() != 1 {
			t.Errorf("after a new policy, %d requests have arrived", arrived.Load())
		}
	})
}

func TestAskFailsClosed(t *testing.T) {
	never := make(chan bool)
	defer close(never)
	deaf := newRig(t, asking, Config{Ask: func(context.Context, Approval) error { <-never; return nil }})
	get(deaf.client(false), "https://api.test/hurry").want(t, 403, "nobody answered within 50ms")
	deaf.wantTraffic("", "")
	get(newRig(t, asking, Config{}).client(false), "https://api.test/").want(t, 403, "nobody to ask")
}

func TestAnApprovedRequestHasNoTrailers(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		r := newRig(t, asking, Config{Resolve: hosts{"*": testserver.HTTPS(t, tenants)}, Ask: func(context.Context, Approval) error { return nil }})
		send(r.client(http2), withTrailers("https://api.test/")).want(t, 200, "map[]>")
	})
}
