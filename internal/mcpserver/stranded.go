package mcpserver

import (
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const maxStranded = 100

// stranded remembers runs that were parked because their call was cancelled, as
// when a client times out on a slow person. The model never got their ids, and
// would repeat their effects by sending the program again.
type stranded struct {
	mu   sync.Mutex
	runs []strandedRun
}

type strandedRun struct {
	session *mcp.ServerSession
	code    [sha256.Size]byte
	id      string
}

func (s *stranded) add(session *mcp.ServerSession, code, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs = append(s.runs[max(0, len(s.runs)+1-maxStranded):], strandedRun{session, sha256.Sum256([]byte(code)), id})
}

// take returns, and forgets, the session's run of the same program and its other runs.
func (s *stranded) take(session *mcp.ServerSession, code string) (same string, others []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs = slices.DeleteFunc(s.runs, func(r strandedRun) bool {
		switch {
		case r.session != session:
			return false
		case same == "" && r.code == sha256.Sum256([]byte(code)):
			same = r.id
		default:
			others = append(others, r.id)
		}
		return true
	})
	return same, others
}
