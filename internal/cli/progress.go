package cli

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// progress shows on standard error the steps that take long enough to notice: on a
// terminal as one line that changes, and elsewhere as a line for each step.
type progress struct {
	mu             sync.Mutex
	latest, shown  sandbox.Progress
	quit, finished chan struct{}
}

func startProgress() *progress {
	p := &progress{quit: make(chan struct{}), finished: make(chan struct{})}
	go func() {
		defer close(p.finished)
		ticker := time.NewTicker(250 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				p.show()
			case <-p.quit:
				if p.shown.Step != "" && term.IsTerminal(int(os.Stderr.Fd())) {
					fmt.Fprint(os.Stderr, "\r\x1b[K")
				}
				return
			}
		}
	}()
	return p
}

func (p *progress) report(step sandbox.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = step
}

func (p *progress) show() {
	p.mu.Lock()
	now := p.latest
	p.mu.Unlock()
	text := now.Step
	if now.Total > 0 {
		text += fmt.Sprintf(": %s of %s", humanize.IBytes(uint64(now.Done)), humanize.IBytes(uint64(now.Total)))
	} else if now.Done > 0 {
		text += ": " + humanize.IBytes(uint64(now.Done))
	}
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	switch {
	case err == nil && now != p.shown:
		fmt.Fprintf(os.Stderr, "\r\x1b[K%.*s", max(width-1, 40), approval.Inert("paddock: "+text))
	case err != nil && now.Step != p.shown.Step:
		warn("%s", text)
	}
	p.shown = now
}

func (p *progress) stop() {
	close(p.quit)
	<-p.finished
}
