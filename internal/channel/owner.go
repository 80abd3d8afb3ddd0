package channel

import "context"

// Owner is who gets the files and folders that a request makes.
type Owner struct{ UID, GID uint16 }

type ownerKey struct{}

// WithOwner returns a context under which a sandbox gives to o the file that it writes,
// the folder that it is asked to make, even if that exists, and any new folder on the
// way to those or to the target of a move. An id that the sandbox lacks is ignored.
func WithOwner(ctx context.Context, o Owner) context.Context {
	return context.WithValue(ctx, ownerKey{}, &o)
}

// OwnerOf returns what [WithOwner] was given, or nil.
func OwnerOf(ctx context.Context) *Owner {
	o, _ := ctx.Value(ownerKey{}).(*Owner)
	return o
}
