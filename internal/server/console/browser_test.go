package console

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

// To make the README's picture again, with the fonts Inter and JetBrains Mono installed:
//
//	go test ./internal/server/console -run Browser -only example -screenshots /tmp/shots
//	cp /tmp/shots/paused-light.png docs/console.png
var (
	screenshots = flag.String("screenshots", "", "save each view in this folder: light, dark and narrow")
	only        = flag.String("only", ".", "run the browser's tests whose names match")
)

// upstream is the host behind the firewall. It tells the browser's tests what it was sent.
func upstream(t *testing.T) *httptest.Server {
	var mu sync.Mutex
	var seen string
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if r.URL.Path == "/seen" {
			_, _ = fmt.Fprint(w, seen)
			return
		}
		seen += fmt.Sprintf("%s %s %s\n", r.Method, r.URL, body)
		_, _ = fmt.Fprintln(w, "the upstream answers")
	}))
	t.Cleanup(s.Close)
	return s
}

// TestBrowser runs browser/*.test.ts in Chromium, against a real server.
func TestBrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	testkit.Need(t, err == nil, "chromium on PATH")
	_, err = exec.LookPath("node")
	testkit.Need(t, err == nil, "Node 22 on PATH")
	_, err = os.Stat("browser/node_modules/playwright-core")
	testkit.Need(t, err == nil, "playwright-core (npm --prefix internal/server/console/browser ci)")

	up := upstream(t)
	model := modeltest.NewKeyless(t, modeltest.Turns(modeltest.Use("exec_command", map[string]string{"cmd": "rm -r reports"}), modeltest.Say("done")))
	server := servertest.Start(t, servertest.Options{Args: []string{
		"--resolve", "api.example.com=" + up.Listener.Addr().String(), "--resolve", "model.example=" + strings.TrimPrefix(model.BaseURL(modeltest.Anthropic), "http://"),
	}})
	// The tests ask here for the server to be killed and started again.
	orders, done := make(chan string), make(chan struct{})
	control := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		orders <- r.URL.Path
		<-done
	}))
	defer control.Close()
	defer close(done)

	node := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "--test-name-pattern="+*only, "browser/all.ts")
	node.Env = append(os.Environ(), "PADDOCK_URL="+server.URL, "PADDOCK_API_KEY="+server.Key,
		"CHROMIUM="+chromium, "UPSTREAM="+up.URL, "CONTROL="+control.URL, "SCREENSHOTS="+*screenshots)
	node.Stdout, node.Stderr = t.Output(), t.Output()
	ended := make(chan error, 1)
	go func() { ended <- node.Run() }()
	for {
		select {
		case order := <-orders:
			if order == "/kill" {
				server.Kill()
			} else {
				server.Restart(t)
			}
			done <- struct{}{}
		case err := <-ended:
			if err != nil {
				t.Fatal(err)
			}
			return
		}
	}
}
