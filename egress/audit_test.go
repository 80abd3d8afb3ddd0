package egress

import (
	"crypto/tls"
	"crypto/x509"
	"math"
	"net"
	"slices"
	"testing"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestWhatNoUpstreamAnswersIsPaced(t *testing.T) {
	r := newRig(t, `allow: {a.test: [{match: {path: {exact: /no}}, response: {statusCode: 403}}]}`, Config{Resolve: hosts{"*": testserver.HTTPS(t, report)}})
	r.pace = rate.NewLimiter(1e-9, 100) // it gains no turns meanwhile
	c := r.client(false)
	get(c, "https://a.test/").want(t, 200, "GET")
	distrusting := tls.Client(r.open("a.test:443"), &tls.Config{ServerName: "a.test", RootCAs: x509.NewCertPool()})
	before := r.pace.Tokens()
	get(c, "https://a.test/").want(t, 200, "GET")
	get(c, "https://a.test/no").want(t, 403, "")
	if distrusting.Handshake() == nil {
		t.Fatal("the handshake did not fail")
	}
	r.wantRecords("https a.test allow no-rule-matched", "https a.test allow no-rule-matched", "https a.test respond rule-matched", "tls a.test terminate has-rules")
	if turns := math.Round(before - r.pace.Tokens()); turns != 2 {
		t.Errorf("they took %v turns, want 2", turns)
	}
}

func TestADialThatTheClientAbandonsIsRecorded(t *testing.T) {
	dialled := make(chan bool, 1)
	r := newRig(t, `allow: ["a.test:25"]`, Config{Resolve: hosts{"a.test": testserver.TCP(t, func(conn net.Conn) {
		dialled <- true
		echo(conn)
	})}})
	conn := r.open("a.test:25")
	<-dialled
	_ = conn.Close()
	testkit.Eventually(t, "the dial has a record", func() (found bool) {
		r.locked(func() {
			found = slices.ContainsFunc(r.records, func(r Record) bool { return r.Host == "a.test" && r.Port == 25 && r.Error == notGreeted })
		})
		return found
	})
}
