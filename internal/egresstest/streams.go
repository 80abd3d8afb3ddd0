package egresstest

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox"
)

var stars = strings.Repeat("*", len(Secret))

// follow starts a script, and returns its lines as they come. The last is its status.
func (b *box) follow(t *testing.T, script string) (next func() string) {
	out, in := io.Pipe()
	t.Cleanup(func() { _ = out.Close() })
	go func() {
		cmd := sandbox.Shell(script + "; echo status $?")
		cmd.Stdout = in
		_, err := b.Run(t.Context(), cmd)
		in.CloseWithError(err)
	}()
	lines := bufio.NewScanner(out)
	return func() string {
		lines.Scan()
		return lines.Text()
	}
}

func streams(t *testing.T, backend target) {
	received := make(chan bool, 1)
	b := openWith(t, backend, injecting, Hosts{"api.test": testserver.HTTPS(t, authorized(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			w.Header().Set("Content-Type", "text/event-stream")
			for i := range 3 {
				_, _ = fmt.Fprintf(w, "data: %d %s\n\n", i, Secret)
				w.(http.Flusher).Flush()
				<-received
			}
		} else if conn, err := websocket.Accept(w, r, nil); err == nil {
			_, text, _ := conn.Read(r.Context())
			_ = conn.Write(r.Context(), websocket.MessageText, append(text, Secret...))
			_, _, _ = conn.Read(r.Context())
		}
	}))})
	b.addClient(t)
	b.want(t, "./client websocket wss://api.test/", "ping"+stars+"[0]")
	b.need(t, "curl")
	for _, version := range []string{"--http1.1", "--http2"} {
		next := b.follow(t, "curl -sSN "+version+" https://api.test/events")
		for i := range 3 {
			if got := next() + next(); got != fmt.Sprint("data: ", i, " ", stars) {
				t.Errorf("%s: %q", version, got)
			}
			received <- true
		}
		if got := next(); got != "status 0" {
			t.Errorf("%s: %q", version, got)
		}
	}
}

// heapWatch is an endless source of zeros and a sink, which notes how large the
// live heap gets while bytes pass.
type heapWatch struct{ passed, peak atomic.Uint64 }

func (h *heapWatch) Read(p []byte) (int, error) {
	clear(p)
	return h.Write(p)
}

func (h *heapWatch) Write(p []byte) (int, error) {
	const every = 64 << 20
	if now := h.passed.Add(uint64(len(p))); now/every != (now-uint64(len(p)))/every {
		h.peak.Store(max(h.peak.Load(), liveHeap()))
	}
	return len(p), nil
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func gigabyte(t *testing.T, backend target) {
	const slack = 16 << 20
	size := 1 << 30
	if backend.SlowChannel && !testkit.Thorough() {
		size = 3 * slack
	}
	var watch heapWatch
	b := openWith(t, backend, injecting, Hosts{"api.test": testserver.HTTPS(t, authorized(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(&watch, r.Body)
		_, _ = io.CopyN(w, &watch, n)
	}))})
	b.need(t, "curl")
	before := liveHeap()
	b.want(t, fmt.Sprintf("head -c %d /dev/zero | curl -sS -T - -o /dev/null -w '%%{size_download}' https://api.test/", size), fmt.Sprint(size, "[0]"))
	if peak := watch.peak.Load(); peak == 0 || peak > before+slack {
		t.Errorf("the heap went from %d to %d bytes", before, peak)
	}
}
