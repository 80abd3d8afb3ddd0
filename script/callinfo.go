package script

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// CallInfo describes the call that a host function is serving.
type CallInfo struct {
	// RunID is [Result.RunID].
	RunID string
	// ID is [Call.ID].
	ID int
	// Function is the name under which the function was called.
	Function string
	// Scope is [Request.Scope].
	Scope string
	// Labels are the run's, from its Request and every ResumeRequest.
	Labels []string
	// IdempotencyKey is the same whenever this call of this run is attempted, in
	// any process, and differs for every other call.
	IdempotencyKey string
	// Answers holds the replies to the call's interruptions, oldest first.
	Answers []Answer
}

type callKey struct{}

// callContext is what a host function's context carries.
type callContext struct {
	info    CallInfo
	args    Value
	nesting int
}

// CallFrom returns the call that ctx was given to, and false if there is none.
func CallFrom(ctx context.Context) (CallInfo, bool) {
	c, ok := ctx.Value(callKey{}).(*callContext)
	if !ok {
		return CallInfo{}, false
	}
	info := c.info
	info.Labels, info.Answers = slices.Clone(info.Labels), slices.Clone(info.Answers)
	// A token without a store can be resumed along two paths, whose calls share numbers.
	key := sha256.Sum256(append(fmt.Appendf(nil, "%s %d %d:%s", info.RunID, info.ID, len(info.Function), info.Function), c.args.bytes()...))
	info.IdempotencyKey = hex.EncodeToString(key[:16])
	return info, true
}
