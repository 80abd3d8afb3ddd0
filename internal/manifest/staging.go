package manifest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync"
)

// staging keeps fetched content in a few private files, one for each writer at work.
// They have no names where the system allows that, so not even a crash leaves them
// behind, and no name that a source chose ever reaches the host's file system.
type staging struct {
	dir       string
	mu        sync.Mutex
	all, idle []*spool
}

type spool struct {
	file   *os.File
	named  bool
	size   int64
	buffer []byte
}

// staged is the place and the hash of one file's content.
type staged struct {
	file         *os.File
	offset, size int64
	sum          [sha256.Size]byte
}

// store appends content, and asks admit before each piece.
func (s *staging) store(content io.Reader, admit func(n int64) error) (staged, error) {
	sp, err := s.take()
	if err != nil {
		return staged{}, fmt.Errorf("stage the content: %w", err)
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idle = append(s.idle, sp)
	}()
	at, hash := staged{file: sp.file, offset: sp.size}, sha256.New()
	for {
		n, err := content.Read(sp.buffer)
		if n > 0 {
			if err := admit(int64(n)); err != nil {
				return at, err
			}
			if _, err := sp.file.WriteAt(sp.buffer[:n], sp.size); err != nil {
				return at, fmt.Errorf("stage the content: %w", err)
			}
			hash.Write(sp.buffer[:n])
			sp.size += int64(n)
			at.size += int64(n)
		}
		if err == io.EOF {
			hash.Sum(at.sum[:0])
			return at, nil
		} else if err != nil {
			return at, err
		}
	}
}

func (s *staging) take() (*spool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.idle) - 1; n >= 0 {
		sp := s.idle[n]
		s.idle = s.idle[:n]
		return sp, nil
	}
	file, err := os.CreateTemp(s.dir, "paddock-fetch-")
	if err != nil {
		return nil, err
	}
	sp := &spool{file: file, named: os.Remove(file.Name()) != nil, buffer: make([]byte, 128<<10)}
	s.all = append(s.all, sp)
	return sp, nil
}

func (s *staging) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sp := range s.all {
		if sp.file.Close(); sp.named {
			os.Remove(sp.file.Name())
		}
	}
	s.all, s.idle = nil, nil
}
