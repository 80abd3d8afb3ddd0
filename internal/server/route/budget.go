package route

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/internal/api"
)

const (
	// smallBody is the size up to which a JSON body is not counted.
	smallBody = 64 << 10
	// tenantBodies bounds the JSON bodies of one tenant's requests in progress.
	tenantBodies = 256 << 20
	// decodedBodies bounds those that are being validated, which takes up to 20 times their size.
	decodedBodies = 8 << 20
	maxValues     = 1 << 20
)

// budget bounds the memory that large JSON bodies take.
type budget struct {
	decoding *semaphore.Weighted
	mu       sync.Mutex
	held     map[string]int64
}

func newBudget() *budget {
	return &budget{decoding: semaphore.NewWeighted(decodedBodies), held: map[string]int64{}}
}

// hold counts a body of up to size bytes until done is called.
func (b *budget) hold(tenant string, size int64) (done func(), _ error) {
	if size <= smallBody {
		return func() {}, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held[tenant]+size > tenantBodies {
		return nil, api.RateLimited.Errorf("the tenant's requests in progress may have %d bytes of JSON, where one of unknown length counts as its route's limit", tenantBodies)
	}
	b.held[tenant] += size
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.held[tenant] -= size
	}, nil
}

// decode waits for a turn to decode data.
func (b *budget) decode(data []byte) (done func(), _ error) {
	if len(data) <= smallBody {
		return func() {}, nil
	} else if countValues(data) > maxValues {
		return nil, api.TooLarge.Errorf("the body has more than %d values", maxValues)
	}
	size := min(int64(len(data)), decodedBodies)
	_ = b.decoding.Acquire(context.Background(), size) // Those ahead only compute.
	return func() { b.decoding.Release(size) }, nil
}

// countValues counts the commas and openings of JSON, outside its strings.
func countValues(data []byte) (n int) {
	quoted := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && (c == ',' || c == '[' || c == '{'):
			n++
		}
	}
	return n
}
