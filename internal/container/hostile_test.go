package container

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns the host's side, and the end at which the test is the guest. Nothing may leave.
func connect(ctx context.Context, t *testing.T, version int, opts Options) (*Guest, net.Conn, error) {
	gateway, err := egress.NewGateway(egress.Config{Policy: egress.DenyAll()})
	must(t, err)
	host, guest := net.Pipe()
	t.Cleanup(func() { _, _ = guest.Close(), gateway.Close() })
	go func() {
		frames := channel.NewFrames(guest)
		if version != 0 && frames.Answer(jail.Hello{Version: version, HasRoots: true}, nil) == nil && frames.Receive(nil) == nil {
			_ = frames.Answer(nil, nil)
		}
	}()
	g, err := Connect(ctx, host, sandbox.Spec{Gateway: func() *egress.Gateway { return gateway }}, opts)
	return g, guest, err
}

func TestGuestsThatCannotBeUsed(t *testing.T) {
	if _, _, err := connect(t.Context(), t, channel.Version+1, Options{}); err == nil || !strings.Contains(err.Error(), BuildHint) {
		t.Errorf("one of another release: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, _, err := connect(ctx, t, 0, Options{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("one that says nothing: %v", err)
	}
}

func TestSilentGuestIsGivenUp(t *testing.T) {
	g, _, err := connect(t.Context(), t, channel.Version, Options{Silence: 50 * time.Millisecond})
	must(t, err)
	select {
	case <-g.Done():
	case <-time.After(time.Minute):
		t.Fatal("the host still waits")
	}
}

func TestStreamsOfAHostileGuest(t *testing.T) {
	_, conn, err := connect(t.Context(), t, channel.Version, Options{})
	must(t, err)
	session, err := channel.Guest(conn)
	must(t, err)
	open := func(op channel.Op, body any) *yamux.Stream {
		stream, err := session.OpenStream(t.Context())
		must(t, err)
		must(t, stream.SetDeadline(time.Now().Add(30*time.Second)))
		if op != 0 {
			_ = channel.NewStream(stream).Send(op, body) // it may be refused already
		}
		return stream
	}
	refused := func(what string, stream *yamux.Stream) {
		if _, err := io.ReadAll(stream); !errors.Is(err, yamux.ErrStreamReset) || os.IsTimeout(err) {
			t.Errorf("%s: %v", what, err)
		}
	}
	refused("a request that only the host may make", open(channel.OpRead, nil))
	refused("a destination that is none", open(channel.OpConnect, "nowhere"))
	refused("an empty destination", open(channel.OpConnect, ""))
	refused("a long destination", open(channel.OpConnect, strings.Repeat("x", 100_000)))

	resolver := channel.NewStream(open(channel.OpResolve, nil))
	resolves := func() {
		t.Helper()
		must(t, resolver.Answer(channel.Datagram{Payload: []byte("\x00\x07\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01a\x04test\x00\x00\x01\x00\x01")}, nil))
		var answer channel.Datagram
		if must(t, resolver.Receive(&answer)); !strings.HasPrefix(string(answer.Payload), "\x00\x07") {
			t.Errorf("the answer is %q", answer.Payload)
		}
	}
	resolves()
	refused("a second resolver", open(channel.OpResolve, nil))
	for range 2 * channel.MaxConnections {
		open(0, nil)
	}
	refused("a stream too many", open(0, nil))
	resolves()
}
