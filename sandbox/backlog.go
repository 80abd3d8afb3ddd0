package sandbox

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	backlogSize = 1 << 20
	// maxPieces bounds the memory of output that alternates between the streams.
	maxPieces = 16 << 10
	pieceSize = 32 << 10
	// unreadRate is the bytes a second at which output is dropped.
	unreadRate = 32 << 20
)

// backlog keeps the latest output of a process, in the order that it came.
type backlog struct {
	mu      sync.Mutex
	changed sync.Cond
	pieces  []piece
	// first and next are the offsets, in all output, of what is kept and of its end.
	first, next int64
	// followers have the offset up to which each has been served.
	followers     map[*int64]struct{}
	ended, hasten bool
}

type piece struct {
	offset int64
	stderr bool
	data   []byte // only ever appended to
}

func (b *backlog) init() {
	b.changed.L, b.followers = &b.mu, map[*int64]struct{}{}
}

func (b *backlog) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.changed.Broadcast()
}

func (b *backlog) end() { b.update(func() { b.ended = true }) }

// stopWaiting keeps a stuck follower from holding up the end of a killed process.
func (b *backlog) stopWaiting() { b.update(func() { b.hasten = true }) }

func (b *backlog) writer(stderr bool) io.Writer {
	return writerFunc(func(data []byte) (int, error) {
		// Output that nobody reads must not keep the host busy, outside the sandbox's CPU limit.
		var unread int
		defer func() { time.Sleep(time.Duration(unread) * time.Second / unreadRate) }()
		b.mu.Lock()
		defer b.mu.Unlock()
		if last := len(b.pieces) - 1; last >= 0 && b.pieces[last].stderr == stderr && len(b.pieces[last].data) < pieceSize {
			b.pieces[last].data = append(b.pieces[last].data, data...)
		} else {
			b.pieces = append(b.pieces, piece{b.next, stderr, slices.Clone(data)})
		}
		b.next += int64(len(data))
		b.changed.Broadcast()
		for len(b.pieces) > 1 && (b.next-b.pieces[1].offset >= backlogSize || len(b.pieces) > maxPieces) {
			if b.needed(b.pieces[1].offset) && !b.hasten {
				b.changed.Wait()
				continue
			}
			if len(b.followers) == 0 && !b.hasten {
				unread += len(b.pieces[0].data)
			}
			b.pieces[0] = piece{}
			b.pieces = b.pieces[1:]
			b.first = b.pieces[0].offset
		}
		return len(data), nil
	})
}

// needed reports whether a follower has yet to get what lies before offset.
func (b *backlog) needed(offset int64) bool {
	for served := range b.followers {
		if *served < offset {
			return true
		}
	}
	return false
}

func (b *backlog) follow(ctx context.Context, stdout, stderr io.Writer) error {
	served := new(int64)
	b.update(func() { *served, b.followers[served] = b.first, struct{}{} })
	defer b.update(func() { delete(b.followers, served) })
	defer context.AfterFunc(ctx, func() { b.update(func() {}) })()
	for {
		p := b.await(ctx, served)
		if ctx.Err() != nil || len(p.data) == 0 {
			return context.Cause(ctx)
		}
		w := stdout
		if p.stderr {
			w = stderr
		}
		if w != nil {
			if _, err := w.Write(p.data); err != nil {
				return err
			}
		}
		b.update(func() { *served = p.offset + int64(len(p.data)) })
	}
}

// await returns what follows an offset, or nothing at the end.
func (b *backlog) await(ctx context.Context, served *int64) piece {
	b.mu.Lock()
	defer b.mu.Unlock()
	for *served == b.next {
		if b.ended || ctx.Err() != nil {
			return piece{}
		}
		b.changed.Wait()
	}
	from := max(*served, b.first)
	i, exact := slices.BinarySearchFunc(b.pieces, from, func(p piece, offset int64) int { return int(p.offset - offset) })
	if !exact {
		i--
	}
	p := b.pieces[i]
	return piece{from, p.stderr, p.data[from-p.offset:]}
}

func (b *backlog) contents() (stdout, stderr []byte, dropped int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.pieces {
		if p.stderr {
			stderr = append(stderr, p.data...)
		} else {
			stdout = append(stdout, p.data...)
		}
	}
	return stdout, stderr, b.first
}
