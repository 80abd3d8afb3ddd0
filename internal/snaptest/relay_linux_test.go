package snaptest

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

// relayed returns a back end that counts the files which snapshots read of a
// workspace, and whose guests give listing, if set, in place of their own.
func relayed(b *local.Backend, wanted *atomic.Int64, listing []byte) sandbox.Backend {
	return relayBackend{b, relay{wanted: wanted, listing: listing}}
}

type relay struct {
	wanted  *atomic.Int64
	listing []byte
	// meanwhile, if set, runs in the middle of each snapshot.
	meanwhile func()
}

func (r relay) wrap(in sandbox.Instance, err error) (sandbox.Instance, error) {
	if err != nil {
		return nil, err
	}
	return relayInstance{in.(localInstance), r}, nil
}

type relayBackend struct {
	*local.Backend
	relay
}

func (b relayBackend) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Instance, error) {
	return b.wrap(b.Backend.Start(ctx, spec))
}

func (b relayBackend) Native() native.Traits {
	traits := b.Backend.Native()
	traits.Keeper = relayKeeper{traits.Keeper, b.relay}
	return traits
}

type relayKeeper struct {
	native.Keeper
	relay
}

func (b relayKeeper) Claim(ctx context.Context, name string, waiting func()) (native.Claim, error) {
	c, err := b.Keeper.Claim(ctx, name, waiting)
	if err != nil {
		return nil, err
	}
	return relayClaim{c.(localClaim), b.relay}, nil
}

type localClaim interface {
	native.Claim
	sandbox.Backend
	Cached(name string) []byte
	Cache(name string, data []byte)
}

type relayClaim struct {
	localClaim
	relay
}

func (c relayClaim) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Instance, error) {
	return c.wrap(c.localClaim.Start(ctx, spec))
}

type localInstance interface {
	sandbox.Instance
	sandbox.Pauser
	Base() string
	ListPart(ctx context.Context, part channel.Part) (io.ReadCloser, error)
	PackPart(ctx context.Context, part channel.Part, wanted []byte) (io.ReadCloser, error)
	RestoreWorkspace(ctx context.Context, write func(io.Writer) error) error
}

type relayInstance struct {
	localInstance
	relay
}

func (in relayInstance) ListPart(ctx context.Context, part channel.Part) (io.ReadCloser, error) {
	if in.meanwhile != nil && part.System {
		in.meanwhile()
	}
	if in.listing != nil {
		return io.NopCloser(bytes.NewReader(in.listing)), nil
	}
	return in.localInstance.ListPart(ctx, part)
}

func (in relayInstance) PackPart(ctx context.Context, part channel.Part, wanted []byte) (io.ReadCloser, error) {
	for r := fstree.NewListingReader(bytes.NewReader(wanted), fstree.Limits{}); !part.System; in.wanted.Add(1) {
		if _, err := r.Next(); err != nil {
			break
		}
	}
	return in.localInstance.PackPart(ctx, part, wanted)
}
