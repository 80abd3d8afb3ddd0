package egress

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestDenyingAForwardURLCutsItsRequests(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		const policy = `allow: {api.test: [{match: {path: {startsWith: /v1/}}, forwardURL: "https://fwd.test"}]}`
		r := newRig(t, policy, Config{Resolve: hosts{"*": testserver.HTTPS(t, hold)}})
		body := r.stream(r.client(http2), "https://api.test/v1/")
		r.setPolicy(policy + "\ndeny: [fwd.test]")
		wantCut(t, body)
		r.wantRecords("https api.test forward rule-matched", "https api.test deny policy-changed")
	})
}

func TestCostlyRequestsShareOneBudgetUnderANewPolicy(t *testing.T) {
	const rule = `{match: {path: {regex: "^/a|x{300}"}}, transform: [{headers: {A: %s}}]}`
	r := newRig(t, "allow: {api.test: ["+fmt.Sprintf(rule, "old")+"]}", Config{Resolve: hosts{"*": testserver.HTTPS(t, hold)}})
	c := r.client(true)
	r.stream(c, "https://api.test/a")
	var costly []io.Reader
	for range 4 {
		costly = append(costly, r.stream(c, "https://api.test/"+strings.Repeat("a", 8000)))
	}
	cuts := func() (n int) {
		r.locked(func() { n = strings.Count(string(encodeJSON(r.records)), string(ReasonPolicyChanged)) })
		return n
	}
	if r.setPolicy("allow: {b.test: [], api.test: [" + fmt.Sprintf(rule, "new") + "]}"); cuts() != 0 {
		t.Fatalf("%d were cut although their rules are the same", cuts())
	}
	if r.setPolicy("allow: {api.test: [" + fmt.Sprintf(rule, "new") + ", {ask: true}]}"); cuts() != len(costly) {
		t.Fatalf("%d were cut, want only the costly ones", cuts())
	}
	for _, body := range costly {
		wantCut(t, body)
	}
}

func TestMatchingHoldsUpNoCutAndNoClient(t *testing.T) {
	r := newRig(t, `allow: ["a.test:99", "b.test:99"]`, Config{Limits: Limits{Connections: 2}, Resolve: hosts{"*": testserver.TCP(t, echo)}})
	cut, kept := r.open("a.test:99"), r.open("b.test:99")
	wantEcho(t, cut, "\x00")
	wantEcho(t, kept, "\x00")
	matching, finish, done := make(chan bool), make(chan bool), make(chan error)
	slow := &flow{cut: func(error) {}, holds: func(_ *state, b *budget) verdict {
		if b.spend(1) {
			close(matching)
			<-finish
		}
		return verdict{}
	}}
	if err := r.track(slow, r.state.Load()); err != nil {
		t.Fatal(err)
	}
	tighter := mustParse(t, `allow: ["b.test:99"]`)
	go func() { done <- r.SetPolicy(tighter) }()
	<-matching
	wantCut(t, cut)
	testkit.Eventually(t, "its place is free", func() bool { return len(r.conns) == 1 })
	wantEcho(t, r.open("b.test:99"), "\x00")
	wantCut(t, r.open("b.test:99")) // one beyond the limit
	r.shut()
	wantCut(t, kept)
	close(finish)
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestCostlyRequestsWaitTheirTurnUntilClose(t *testing.T) {
	r := newRig(t, guarded, Config{Resolve: hosts{"*": testserver.HTTPS(t, report)}})
	r.longMatch.take()
	c, waiting := &http.Client{Transport: r.Gateway}, make(chan answer)
	go func() { waiting <- get(c, "https://a.test/"+strings.Repeat("a", 8000)) }()
	get(c, "https://a.test/").want(t, 200, "GET")
	_ = r.Close()
	if a := <-waiting; a.err == nil {
		t.Error("it was matched out of turn")
	}
}
