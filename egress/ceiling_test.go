package egress

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

const ceiling = `{allow: ["*.ok.test:443", "ok.test"], deny: [bad.ok.test], subnets: {deny: [93.184.217.0/24]}}`

func TestACeilingBoundsEveryPath(t *testing.T) {
	r := newRig(t, "allow-all", Config{Ceiling: mustParse(t, ceiling)})
	if _, err := r.connect("other.test:443"); !errors.Is(err, errNoSuchHost) || r.records[0].Reason != ReasonCeiling {
		t.Errorf("a name beyond the ceiling: %v, %v", err, r.records)
	}
	for _, to := range []string{"ok.test:22", "93.184.216.34:22"} {
		say(r.open(to), "SSH-2.0-x\r\n")
	}
	r.wantRecords("tcp ok.test deny ceiling", "tcp 93.184.216.34 deny ceiling")
	_ = tls.Client(r.open("ok.test:443"), r.trust("bad.ok.test")).Handshake()
	r.wantRecords("tls bad.ok.test deny ceiling")
	get(r.client(false), "http://a.ok.test/").want(t, 403, "(ceiling)")
	get(r.client(false), "http://ok.test/", "Host", "other.test").want(t, 403, "(ceiling)")
	if a := get(&http.Client{Transport: r}, "https://other.test/"); !errors.Is(a.err, fs.ErrPermission) || !strings.Contains(a.err.Error(), "(ceiling)") {
		t.Errorf("RoundTrip: %v", a.err)
	}

	r.setPolicy(`{subnets: {allow: [0.0.0.0/0]}, allow: {ok.test: [
		{match: {path: {exact: /out}}, forwardURL: "https://other.test"},
		{match: {path: {exact: /address}}, forwardURL: "https://93.184.216.34"},
		{match: {path: {exact: /front}}, transform: [{headers: {Host: bad.ok.test}}]},
		{match: {path: {exact: /subnet}}, forwardURL: "https://far.ok.test"},
		{forwardURL: "https://a.ok.test"}]}}`)
	if err := r.SetSecrets(nil); err != nil { // which makes the state anew, too
		t.Fatal(err)
	}
	say(r.open("93.184.216.34:22"), "SSH-2.0-x\r\n")
	c := r.client(true)
	for _, path := range []string{"/out", "/address", "/front"} {
		get(c, "https://ok.test"+path).want(t, 403, "(ceiling)")
	}
	r.wantTraffic("", "")
	server := testserver.HTTPS(t, report)
	r.publish("far.ok.test", "93.184.217.1:443", server)
	r.publish("a.ok.test", "93.184.216.1:443", server)
	get(c, "https://ok.test/subnet").want(t, 403, "(ceiling)")
	get(c, "https://ok.test/").want(t, 200, "GET a.ok.test/")
	get(&http.Client{Transport: r}, "https://ok.test/").want(t, 200, "GET a.ok.test/")
	if a := get(&http.Client{Transport: r}, "https://a.ok.test/"); !strings.Contains(a.err.Error(), "(not-allowed)") {
		t.Errorf("the ceiling has allowed what the policy does not: %v", a.err)
	}
	r.wantTraffic("far.ok.test a.ok.test", "93.184.216.1:443")
}

func TestAStrictCeilingEndsTLS(t *testing.T) {
	r := newRig(t, "allow-all", Config{Ceiling: mustParse(t, `{allow: [ok.test], strict: true}`), Resolve: hosts{"ok.test": testserver.HTTPS(t, report)}})
	get(r.client(false), "https://ok.test/", "Host", "other.test").want(t, 403, "host-mismatch")
	get(r.client(false), "https://ok.test/").want(t, 200, "GET ok.test/")
}

func TestACeilingThatCannotBeEnforced(t *testing.T) {
	for words, c := range map[string]Config{
		"cannot have rules": {Ceiling: mustParse(t, asking)},
		"subnets.deny":      {Ceiling: mustParse(t, ceiling), Proxy: Proxy{URL: must(url.Parse("http://proxy.test")), ResolvesNames: true}},
	} {
		_, gateway := NewGateway(c)
		_, dialer := Dialer(c)
		if gateway == nil || dialer == nil || !strings.Contains(gateway.Error(), words) {
			t.Errorf("%s: %v, %v", words, gateway, dialer)
		}
	}
}

func TestDialer(t *testing.T) {
	server := testserver.TCP(t, echo)
	r := newRig(t, "deny-all", Config{
		Ceiling: mustParse(t, `{allow: ["*.ok.test"], strict: true, subnets: {deny: [93.184.217.0/24]}}`),
		Resolve: hosts{"pinned.ok.test": server}, Grants: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")},
	})
	dial := must(Dialer(r.config)) // with the rig's resolver, dialer and records
	r.publish("mixed.ok.test", "10.2.0.1:443", server)
	for name, addr := range map[string]string{"mixed": "93.184.216.1", "granted": "10.1.0.1", "private": "10.2.0.1", "meta": "169.254.169.254", "far": "93.184.217.1"} {
		r.publish(name+".ok.test", addr+":443", server)
	}
	for address, reason := range map[string]Reason{
		"private.ok.test:443": ReasonRestrictedAddress, "meta.ok.test:443": ReasonRestrictedAddress, "[::ffff:127.0.0.1]:80": ReasonRestrictedAddress,
		"far.ok.test:443": ReasonCeiling, "other.test:443": ReasonCeiling, "93.184.216.1:443": ReasonCeiling, "0x7f.1:80": ReasonMalformed,
	} {
		_, err := dial(t.Context(), "tcp", address)
		if e, ok := errors.AsType[*BlockedError](err); !ok || e.Decision.Reason != reason || !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%s: %v, want %s", address, err, reason)
		}
	}
	if _, err := dial(t.Context(), "udp", "mixed.ok.test:443"); err == nil || r.dialled != nil {
		t.Errorf("%v, and dialled %v", err, r.dialled)
	}
	r.lookups, r.records = nil, nil
	for _, name := range []string{"mixed", "granted", "pinned"} {
		conn := must(dial(t.Context(), "tcp", name+".ok.test:443"))
		wantEcho(t, conn, "hello")
		_ = conn.Close()
		r.wantRecords("tcp " + name + ".ok.test allow domain-allowed")
	}
	r.wantTraffic("mixed.ok.test granted.ok.test", "93.184.216.1:443 10.1.0.1:443 "+server.String())
	r.auditErr = errors.New("the disk is full")
	if _, err := dial(t.Context(), "tcp", "pinned.ok.test:443"); !errors.Is(err, ErrClosed) {
		t.Errorf("without a record: %v", err)
	}
}
