package egress

import "context"

var errPolicyChanged = &refusal{verdict: denied(ReasonPolicyChanged, "")}

// flow is something open that a new policy, or Close, may have to cut.
type flow struct {
	about Request // for the record of a cut; there is none without a Host
	// holds returns a verdict that allows the flow only if it may go on as it is. It is
	// nil if the flow always may, and is never called twice at once.
	holds func(*state, *budget) verdict
	cut   context.CancelCauseFunc // must not block
}

// onlyIf returns v if ok, and otherwise a refusal by the same rule.
func (v verdict) onlyIf(ok bool) verdict {
	if ok {
		return v
	}
	return denied(ReasonPolicyChanged, v.Rule)
}

// track watches f, which was judged under judged, until it is given to untrack. It
// cuts f and returns the cause if it is too late already.
func (g *Gateway) track(f *flow, judged *state) error {
	for {
		g.mu.Lock()
		now, closed := g.state.Load(), g.life.Err() != nil
		current := f.holds == nil || now.spec == judged.spec
		if current && !closed {
			g.flows[f] = struct{}{}
		}
		g.mu.Unlock()
		switch {
		case closed:
			f.cut(ErrClosed)
			return ErrClosed
		case current:
			return nil
		case !g.matching(func(b *budget) verdict { return f.holds(now, b) }).Allowed():
			f.cut(errPolicyChanged)
			return errPolicyChanged
		}
		judged = now
	}
}

func (g *Gateway) untrack(f *flow) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.flows, f)
}

// review cuts the flows that do not hold under s, and returns the records of that. It
// first cuts those that need no matching. The others share one budget, so that their
// number does not delay a cut, and one that needs more than its share is cut too.
func (g *Gateway) review(open []*flow, s *state) []Record {
	failed := map[*flow]verdict{}
	var unsettled []*flow
	for _, f := range open {
		if f.holds == nil {
			continue
		}
		none := budget{trial: true}
		if v := f.holds(s, &none); !v.Allowed() && none.spent() {
			unsettled = append(unsettled, f)
		} else if !v.Allowed() {
			failed[f] = v
		}
	}
	records := g.cutAll(failed)
	clear(failed)
	left := maxSteps
	for i, f := range unsettled {
		share := budget{left: left / (len(unsettled) - i), trial: true}
		left -= share.left
		if v := f.holds(s, &share); !v.Allowed() {
			failed[f] = v
		}
		left += max(share.left, 0)
	}
	return append(records, g.cutAll(failed)...)
}

func (g *Gateway) cutAll(failed map[*flow]verdict) (records []Record) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for f, v := range failed {
		if _, open := g.flows[f]; !open {
			continue // and its connection may be carrying another request
		}
		delete(g.flows, f)
		if f.cut(errPolicyChanged); f.about.Host != "" {
			records = append(records, recordOf(f.about, denied(ReasonPolicyChanged, v.Rule)))
		}
	}
	return records
}
