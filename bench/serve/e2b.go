package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

// replay answers each route at once with what the server first answered, so that a
// client's time against it is the client's own.
func (b *bench) replay() (*httptest.Server, error) {
	target, err := url.Parse(b.url)
	proxy := httputil.NewSingleHostReverseProxy(target)
	var recorded sync.Map
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route := r.Method + " " + r.URL.Path
		if _, ok := recorded.Load(route); !ok {
			first := httptest.NewRecorder()
			proxy.ServeHTTP(first, r)
			recorded.Store(route, first)
		}
		answer, _ := recorded.Load(route)
		first := answer.(*httptest.ResponseRecorder)
		maps.Copy(w.Header(), first.Header())
		w.WriteHeader(first.Code)
		_, _ = w.Write(first.Body.Bytes())
	})), err
}

// fromGo times what the client asks for: a sandbox, and a login shell's true.
func fromGo(backend *local.Backend, name string) (ms float64, err error) {
	start := time.Now()
	sb, err := sandbox.Open(ctx, backend, sandbox.Config{Name: name})
	if err != nil {
		return 0, err
	}
	res, err := sb.Run(ctx, sandbox.Command{Args: []string{"/bin/bash", "-l", "-c", "true"}, User: "user"})
	if ms = time.Since(start).Seconds() * 1000; err == nil && res.ExitCode != 0 {
		err = fmt.Errorf("true gave status %d", res.ExitCode)
	}
	return ms, errors.Join(err, sb.Destroy(ctx))
}

func (b *bench) e2b() (err error) {
	backend, err := local.New(local.Config{Dir: filepath.Join(b.home, "go")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backend.Close()) }()
	canned, err := b.replay()
	if err != nil {
		return err
	}
	defer canned.Close()
	node := exec.Command("node", "bench/peer/e2b.ts")
	node.Env, node.Stderr = append(os.Environ(), "E2B_API_KEY="+b.key), os.Stderr
	stdin, inErr := node.StdinPipe()
	stdout, outErr := node.StdoutPipe()
	if err := errors.Join(inErr, outErr, node.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stdin.Close(), node.Wait()) }()
	times := bufio.NewReader(stdout)
	against := func(url string) (ms float64, err error) {
		if _, err = io.WriteString(stdin, url+"\n"); err == nil {
			_, err = fmt.Fscanln(times, &ms)
		}
		return ms, err
	}
	sides := []func() (float64, error){
		func() (float64, error) { return against(b.url) },
		func() (float64, error) { return against(canned.URL) },
		func() (float64, error) { return fromGo(backend, "bench") },
		func() (float64, error) { return fromGo(backend, "") },
	}
	samples := make([][]float64, len(sides))
	for i := -20; i < 100; i++ {
		for side, measure := range sides {
			ms, err := measure()
			if err != nil {
				return err
			} else if i >= 0 {
				samples[side] = append(samples[side], ms)
			}
		}
	}
	whole, own := median(samples[0]), median(samples[1])
	for side, kind := range []string{"named", "without a name"} {
		direct := median(samples[2+side])
		fmt.Printf("| E2B's `Sandbox.create` and a command | %.3g ms, of which the client %.3g | from Go, %s, %.3g ms | %.3g | %s |\n",
			whole, own, kind, direct, (whole-own)/direct, verdict("at most 2", whole-own <= 2*direct))
	}
	return nil
}
