package egress

// Matching is counted in steps, so that the same request always gets the same answer.
// A step is about one byte through one instruction of a regular expression.
const (
	// maxSteps bounds the matching of one request, and of all open ones under a new policy.
	maxSteps = 4_000_000
	// quickSteps is what a request may take without waiting for its turn.
	quickSteps = 20_000
)

// budget is the steps that matching may still take.
type budget struct {
	left int
	// trial is set if the verdict is of no use once the budget is spent. Otherwise the
	// request is then in doubt.
	trial bool
}

func (b *budget) spend(steps int) bool {
	b.left = max(b.left-steps, -1)
	return !b.spent()
}

func (b *budget) spent() bool { return b.left < 0 }

// matching runs match, and again with the whole budget if a small one was too little.
// Those runs take turns, so that a sandbox cannot keep a new policy from the processors.
func (g *Gateway) matching(match func(*budget) verdict) verdict {
	quick := budget{left: quickSteps, trial: true}
	if v := match(&quick); !quick.spent() {
		return v
	}
	select {
	case g.longMatch <- struct{}{}:
		defer g.longMatch.release()
		return match(&budget{left: maxSteps})
	case <-g.life.Done():
		return denied(ReasonLimit, "")
	}
}

func (g *Gateway) decide(s *state, r Request) verdict {
	return g.matching(func(b *budget) verdict { return s.decide(r, g.config.Grants, b) })
}
