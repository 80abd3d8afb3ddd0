package script

import (
	"context"
	"time"
)

// Store keeps continuations, which makes them single-use and lets a resume
// survive a crash. Packages sqlitestore and pgstore provide one each.
//
// A Store holds logs of records, each log under an id of at most 64 ASCII
// characters. Records are encrypted, and mean nothing to the Store. Its methods
// are called concurrently, from many processes. It will gain no methods.
type Store interface {
	// Append makes record number index, from 0, of a log. If that record exists
	// it changes nothing and returns false: of all who try, exactly one succeeds.
	// The record must be durable, and visible to every Read, before Append
	// returns true. The caller never leaves a gap.
	//
	// All records of a log have the same expiry. An hour after it the Store may
	// delete the log, but only all at once.
	Append(ctx context.Context, id string, index int, record []byte, expires time.Time) (bool, error)

	// Read returns the records of a log in order, from number index on. It
	// returns none for a log that does not exist.
	Read(ctx context.Context, id string, index int) ([][]byte, error)
}
