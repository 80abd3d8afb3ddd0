package runs

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/mcpserver"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// door is one key's MCP server. No other key can reach its sessions.
type door struct {
	service *Service
	handler http.Handler
	close   context.CancelFunc
	caller  atomic.Pointer[route.Caller] // with the quotas of its latest request

	// These are under service.mu.
	requests int
	used     time.Time
}

func (s *Service) mcpRoutes(a *route.API) {
	const events = "text/event-stream"
	for _, op := range []route.Op{
		{ID: "postMcp", Pattern: "POST /v1/mcp", Summary: "Send a message of MCP's streamable HTTP", Consumes: "application/json", Produces: events},
		{ID: "getMcp", Pattern: "GET /v1/mcp", Summary: "Listen to an MCP session", Produces: events},
		{ID: "deleteMcp", Pattern: "DELETE /v1/mcp", Summary: "End an MCP session"},
	} {
		op.Need, op.Tag, op.MaxBody = route.Work, "MCP", mcpserver.MaxBody
		op.Headers = []route.Param{{Name: "Mcp-Session-Id", Type: "string"}}
		route.Handle(a, op, s.serveMCP)
	}
}

func (s *Service) serveMCP(r *route.Request, _ *route.None) (*route.None, error) {
	d := s.enter(r.Caller)
	defer func() {
		// A tool call outlives its request, but must not outlive its key.
		if cause, ok := errors.AsType[*api.Error](context.Cause(r.Context())); ok && cause.Code == api.Unauthorized.Name {
			d.close()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		d.requests, d.used = d.requests-1, time.Now()
	}()
	d.handler.ServeHTTP(r.W, r.Request)
	return nil, nil
}

func (s *Service) enter(by route.Caller) *door {
	box := s.box(by.Tenant)
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.doors[by.ID]
	if d == nil {
		life, end := context.WithCancel(s.life)
		d = &door{service: s, close: end}
		d.handler = mcpserver.New(life, d, box, s.warner(by.Tenant)).Handler()
		s.doors[by.ID] = d
	}
	d.caller.Store(&by)
	d.requests++
	return d
}

func (s *Service) closeIdleDoors() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, d := range s.doors {
		if d.requests == 0 && time.Since(d.used) > mcpserver.SessionIdle {
			d.close()
			delete(s.doors, key)
		}
	}
}
