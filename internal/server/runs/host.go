package runs

import (
	"context"
	"errors"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// host is a caller that serves its functions to one run or resume.
type host struct {
	socket    *socket
	functions []api.HostFunction
	cancel    context.CancelCauseFunc
	pending   map[int]chan *api.Message // under socket.mu, while this is its host
}

var errThrown = errors.New("the caller's function failed")

// call is each of the caller's functions. A denied call never reaches the caller.
func (h *host) call(ctx context.Context, args ...script.Value) (result script.Value, err error) {
	info, _ := script.CallFrom(ctx)
	m := &api.Message{Type: "call", RunID: info.RunID, Function: info.Function, IdempotencyKey: info.IdempotencyKey}
	list, _, err := value.Encode(append([]script.Value{}, args...), ledgerBytes)
	if err == nil {
		m.Arguments, err = value.PlainJSON(list)
	}
	if err != nil {
		return result, &js.Error{Name: "TypeError", Message: info.Function + " takes only what JSON can hold: " + err.Error()}
	}
	if err := approval.Check(ctx, []string{info.Function}); err != nil {
		return result, err
	}
	for _, answer := range info.Answers {
		if !approval.OfRule(answer.Payload, info.Labels) {
			m.Answers = append(m.Answers, api.Answer{Payload: show(answer.Payload), Value: show(answer.Value)})
		}
	}
	select {
	case m = <-h.send(m):
	case <-ctx.Done():
		return result, ctx.Err()
	}
	switch {
	case m.Type == "throw" && m.Thrown == nil:
		return result, errThrown
	case m.Type == "throw":
		return result, &js.Error{Name: m.Thrown.Name, Message: m.Thrown.Message}
	case len(m.Value) > 0:
		if err := result.UnmarshalJSON(m.Value); err != nil {
			return result, &js.Error{Name: "TypeError", Message: info.Function + " ran, but its answer cannot enter the program: " + err.Error()}
		}
	}
	if m.Type == "interrupt" {
		return script.Value{}, script.Interrupt(result)
	}
	return result, nil
}

// send returns where the answer to a call will come, or nil if the run is over. Ids
// count through the connection, so that a late answer cannot reach the next run.
func (h *host) send(m *api.Message) <-chan *api.Message {
	c, answer := h.socket, make(chan *api.Message, 1)
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	if c.host != h {
		c.mu.Unlock()
		return nil
	}
	c.lastID++
	m.ID, h.pending[c.lastID] = c.lastID, answer
	c.mu.Unlock()
	c.write(m)
	return answer
}

// deliver drops an answer that nobody waits for, which may have crossed a cancel.
func (c *socket) deliver(m *api.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.host != nil && c.host.pending[m.ID] != nil {
		c.host.pending[m.ID] <- m
		delete(c.host.pending, m.ID)
	}
}
