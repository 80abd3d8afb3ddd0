package egress

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func unpack(t *testing.T, reply []byte) (m dnsmessage.Message) {
	t.Helper()
	if err := m.Unpack(reply); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestNoQueryLeaves(t *testing.T) {
	r := newRig(t, `{allow: ["*.a.test"], deny: [bad.a.test], subnets: {allow: [8.8.8.0/24]}}`, Config{})
	for _, c := range []struct {
		name    string
		kind    dnsmessage.Type
		code    dnsmessage.RCode
		answers int
	}{
		{"wWw.A.test", dnsmessage.TypeA, dnsmessage.RCodeSuccess, 1},
		{"www.a.test", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, 0},
		{"data.a.test", dnsmessage.TypeTXT, dnsmessage.RCodeSuccess, 0},
		{"www.a.test", dnsmessage.TypeHTTPS, dnsmessage.RCodeSuccess, 0},
		{"bad.a.test", dnsmessage.TypeA, dnsmessage.RCodeNameError, 0},
		{"data.evil.test", dnsmessage.TypeA, dnsmessage.RCodeNameError, 0},
		{"a b.a.test", dnsmessage.TypeA, dnsmessage.RCodeNameError, 0},
	} {
		m := unpack(t, r.AnswerDNS(t.Context(), query(c.name, c.kind)))
		if m.ID != 7 || m.RCode != c.code || len(m.Answers) != c.answers || m.Questions[0].Name.String() != c.name+"." {
			t.Errorf("%s: %+v", c.name, m)
		}
	}
	if last := r.records[5]; len(r.records) != 7 || last.Host != "data.evil.test" || last.Method != "A" || last.Reason != ReasonNotAllowed {
		t.Errorf("records: %+v", r.records)
	}

	// Over TCP too, and to an address that the policy allows.
	conn, q := r.open("8.8.8.8:53"), query("data.evil.test", dnsmessage.TypeA)
	for range 2 {
		must(conn.Write(append([]byte{0, byte(len(q))}, q...)))
		reply := make([]byte, 2+len(q))
		if must(io.ReadFull(conn, reply)); int(binary.BigEndian.Uint16(reply)) != len(q) || unpack(t, reply[2:]).RCode != dnsmessage.RCodeNameError {
			t.Errorf("over TCP: %q", reply)
		}
	}
	r.wantTraffic("", "")
}

func TestEachNameHasItsOwnAddress(t *testing.T) {
	var table names
	first := table.address("first.test")
	for i := range 20 * maxNames {
		name := fmt.Sprint(i, ".test")
		if addr := table.address(name); table.host(addr) != name || table.address(name) != addr || !netip.MustParsePrefix("198.18.0.0/15").Contains(addr) {
			t.Fatalf("%s has %v, which stands for %s", name, addr, table.host(addr))
		}
	}
	if len(table.byName) != maxNames || len(table.byAddr) != maxNames || table.host(first) != first.String() {
		t.Errorf("%d names are kept, and %v stands for %s", len(table.byName), first, table.host(first))
	}
}

func FuzzAnswerDNS(f *testing.F) {
	f.Add(query("x.a.test", dnsmessage.TypeA))
	f.Add(query(strings.Repeat("abcdefghi.", 24)+"a.test", dnsmessage.TypeA))
	f.Add([]byte("\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01"))
	g := must(NewGateway(Config{Limits: Limits{Rate: 1 << 30}, Policy: mustParse(f, `allow: ["*.a.test"]`)}))
	f.Fuzz(func(t *testing.T, q []byte) {
		reply := g.AnswerDNS(t.Context(), q)
		if reply == nil {
			return
		}
		m := unpack(t, reply)
		if len(reply) > 512 || !m.Response || m.ID != binary.BigEndian.Uint16(q) || g.AnswerDNS(t.Context(), reply) != nil {
			t.Fatalf("reply: %+v", m)
		}
		for _, a := range m.Answers {
			if !strings.HasSuffix(strings.ToLower(a.Header.Name.String()), ".a.test.") {
				t.Fatalf("%v was answered", a.Header.Name)
			}
		}
	})
}
