package egress

import (
	"context"
	"encoding/binary"
	"io"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

const (
	dnsPort  = 53
	maxQuery = 4096
	// dnsTTL is short so that a client that caches soon meets a new policy.
	dnsTTL = 5
	// maxNames bounds the names that have an address; the oldest gives way.
	maxNames = 8192
)

// AnswerDNS returns the reply to a DNS message, or nil if it deserves none. It may wait
// for [Limits.Rate], but not for the network, because no query ever leaves: an allowed name
// gets an address in 198.18.0.0/15 that stands for it in [Gateway.ServeConn], and
// any other name does not exist. A reply is at most 512 bytes.
func (g *Gateway) AnswerDNS(ctx context.Context, query []byte) []byte {
	var p dnsmessage.Parser
	h, err := p.Start(query)
	if err != nil || h.Response || len(query) > maxQuery || ctx.Err() != nil || !g.enter() {
		return nil
	}
	defer g.serving.Done()
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: h.ID, OpCode: h.OpCode, Response: true, RecursionDesired: h.RecursionDesired, RecursionAvailable: true,
	}}
	switch q, err := p.Question(); {
	case h.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
	case err != nil || binary.BigEndian.Uint16(query[4:]) != 1: // the number of questions
		reply.RCode = dnsmessage.RCodeFormatError
	default:
		g.answer(&reply, q)
	}
	packed, _ := reply.Pack() // nil for a name that cannot be written again
	return packed
}

func (g *Gateway) answer(reply *dnsmessage.Message, q dnsmessage.Question) {
	r := Request{Protocol: ProtocolDNS, Host: q.Name.String(), Method: strings.TrimPrefix(q.Type.String(), "Type")}
	if name, ok := hostname.Clean(r.Host); ok {
		r.Host = name
	}
	v := g.decide(g.state.Load(), r)
	g.audit(recordOf(r, v))
	reply.Questions = []dnsmessage.Question{q}
	if !v.Allowed() {
		reply.RCode = dnsmessage.RCodeNameError // on REFUSED, clients wait and try again
	} else if q.Type == dnsmessage.TypeA && q.Class == dnsmessage.ClassINET {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: dnsTTL},
			Body:   &dnsmessage.AResource{A: g.names.address(r.Host).As4()},
		}}
	}
}

// serveDNS answers queries over TCP, where each follows its length.
func (c *client) serveDNS() {
	for {
		c.deadline(c.config.Limits.Handshake)
		var size uint16
		if binary.Read(c, binary.BigEndian, &size) != nil || size > maxQuery {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(c, query); err != nil {
			return
		}
		reply := c.AnswerDNS(c.ctx, query)
		if reply == nil {
			return
		}
		if _, err := c.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}

// names gives each allowed name an address of its own, so that a connection on
// which the client says nothing can still be told by its name.
type names struct {
	mu     sync.Mutex
	byName map[string]netip.Addr
	byAddr map[netip.Addr]string
	issued uint32
}

// standIn returns the nth address. None ends in .0 or .255.
func standIn(n uint32) netip.Addr {
	n %= 512 * 254
	block := n / 254
	return netip.AddrFrom4([4]byte{198, 18 + byte(block>>8), byte(block), 1 + byte(n%254)})
}

func (t *names) address(name string) netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	if addr, ok := t.byName[name]; ok {
		return addr
	}
	if t.byName == nil {
		t.byName, t.byAddr = map[string]netip.Addr{}, map[netip.Addr]string{}
	}
	if len(t.byName) == maxNames {
		oldest := standIn(t.issued - maxNames)
		delete(t.byName, t.byAddr[oldest])
		delete(t.byAddr, oldest)
	}
	addr := standIn(t.issued)
	t.byName[name], t.byAddr[addr] = addr, name
	t.issued++
	return addr
}

// host returns the name that addr stands for, or else addr itself.
func (t *names) host(addr netip.Addr) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if name, ok := t.byAddr[addr]; ok {
		return name
	}
	return addr.String()
}
