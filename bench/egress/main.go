// Command egress measures the firewall, and prints a table.
//
// One HTTPS server runs in this process, on loopback. One client, this program
// started again, reaches it in three ways: directly from the host; from a real
// sandbox, through its gateway; and from the host through mitmdump, which like the
// gateway ends TLS, verifies the server and adds an Authorization header. The server
// refuses a request without that header. The gateway also masks every reply, and
// encodes an audit record for every request. All of it is HTTP/1.1.
//
// The ways take turns, and each figure is the median of the rounds:
//
//   - throughput is that of a 1 GiB download, whose TLS the gateway relays;
//   - added latency is the median of requests on one kept-alive connection, less
//     that of the direct way in the same round;
//   - the rate is that of 16 kept-alive connections;
//   - a cut is from the call of SetPolicy until the sandbox's client has reported
//     the end of an open reply. The slowest is shown. In the hostile case the sandbox
//     holds 240 more requests, and keeps sending others, with paths of 8 KiB that have
//     many readings; the new policy changes their rules, so all are matched again.
//
// It needs mitmdump on PATH, and paddock-guest beside it.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egress/authority"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

const (
	key    = "sk-bench-6Tn3Qw8Zx1Kd5Vb9"
	inject = `transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]`
	policy = `allow: {relayed.test: [], api.test: [{` + inject + `}], ruled.test: [{match: {path: {regex: "^/(hold|crowd)"}}, ` + inject + `}]}`
	// tighter takes the credential from /hold, which only matching can tell.
	tighter = `allow: {ruled.test: [{match: {path: {regex: "^/crowd"}}, ` + inject + `}]}`
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "client" {
		if err := client(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	rounds := flag.Int("rounds", 5, "how often to measure everything")
	profile := flag.String("cpuprofile", "", "write a profile of the gateway and the server to this `file`")
	flag.Parse()
	if err := run(context.Background(), max(*rounds, 1), *profile); err != nil {
		log.Fatal(err)
	}
}

// bench holds what is being measured. After an error its figures are zero.
type bench struct {
	self, dir, direct, proxy string
	policy                   egress.Policy
	box                      *sandbox.Sandbox
	err                      error
}

func run(ctx context.Context, rounds int, profile string) (err error) {
	b := &bench{}
	if b.dir, err = os.MkdirTemp("", "paddock-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir) //nolint:errcheck // it is temporary
	ca, err := authority.New()
	if err != nil {
		return err
	}
	server, err := startServer(ca)
	if b.direct = "https://" + server.String(); err == nil {
		err = os.WriteFile(filepath.Join(b.dir, "upstream.pem"), ca.PEM(), 0o600)
	}
	if err != nil {
		return err
	}
	stopPeer, err := b.startPeer()
	if err != nil {
		return err
	}
	defer stopPeer()
	backend, err := local.New(local.Config{})
	if err != nil {
		return err
	}
	defer backend.Close() //nolint:errcheck // nothing is kept
	if err := b.openSandbox(ctx, backend, server, ca.PEM()); err != nil {
		return err
	}
	if profile != "" {
		f, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	b.measure(ctx, rounds)
	return errors.Join(b.err, b.box.Close())
}

func (b *bench) openSandbox(ctx context.Context, backend sandbox.Backend, server netip.AddrPort, ca []byte) (err error) {
	if b.self, err = os.Executable(); err != nil {
		return err
	}
	if b.policy, err = egress.ParsePolicy([]byte(policy)); err != nil {
		return err
	}
	b.box, err = sandbox.Open(ctx, backend, sandbox.Config{Egress: egress.Config{
		Policy: b.policy, Secrets: egress.Secrets{"KEY": {Value: key}}, Resolve: map[string]netip.AddrPort{"*": server}, UpstreamCAs: ca,
		Audit: func(r egress.Record) error { return json.NewEncoder(io.Discard).Encode(r) },
	}})
	if err != nil {
		return err
	}
	return errors.Join(b.box.Upload(ctx, b.self, "bench"), b.box.WriteFile(ctx, "upstream.pem", ca))
}

func (b *bench) figure(out []byte, err error) float64 {
	n, parseErr := strconv.ParseFloat(string(out), 64)
	if b.err == nil && (err != nil || parseErr != nil) {
		b.err = fmt.Errorf("a client failed: %s: %w", out, errors.Join(err, parseErr))
	}
	return n
}

func (b *bench) onHost(args ...string) float64 {
	cmd := exec.Command(b.self, append([]string{"client"}, args...)...)
	cmd.Dir = b.dir
	return b.figure(cmd.CombinedOutput())
}

func (b *bench) inSandbox(ctx context.Context, args ...string) float64 {
	res, err := b.box.Run(ctx, sandbox.Command{Args: append([]string{"./bench", "client"}, args...)})
	if err != nil {
		return b.figure(nil, err)
	}
	return b.figure(append(res.Stdout, res.Stderr...), nil)
}

// cut returns the milliseconds that a new policy takes to end a client's reply.
func (b *bench) cut(ctx context.Context, next string, args ...string) float64 {
	p, err := egress.ParsePolicy([]byte(next))
	if err != nil {
		return b.figure(nil, err)
	}
	out, in := io.Pipe()
	go func() {
		_, err := b.box.Run(ctx, sandbox.Command{Args: append([]string{"./bench", "client"}, args...), Stdout: in})
		in.CloseWithError(err)
	}()
	lines := bufio.NewScanner(out)
	lines.Scan()
	start, err := time.Now(), b.box.SetPolicy(p)
	if !lines.Scan() {
		err = errors.Join(err, errors.New("the client reported no cut"))
	}
	took := time.Since(start)
	_, _ = io.Copy(io.Discard, out) // until the client has gone
	b.err = errors.Join(b.err, err, b.box.SetPolicy(b.policy))
	return took.Seconds() * 1000
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

func (b *bench) measure(ctx context.Context, rounds int) {
	direct := func(work string) float64 { return b.onHost("-ca", "upstream.pem", "-key", work, b.direct) }
	peer := func(work string) float64 {
		return b.onHost("-ca", "mitmproxy-ca-cert.pem", "-proxy", b.proxy, work, b.direct)
	}
	var ours, theirs [3][]float64
	var cuts, hostile []float64
	for i := 0; i < rounds && b.err == nil; i++ {
		theirs[0] = append(theirs[0], direct("download"))
		ours[0] = append(ours[0], b.inSandbox(ctx, "-ca", "upstream.pem", "download", "https://relayed.test"))
		base := direct("latency")
		theirs[1] = append(theirs[1], peer("latency")-base)
		ours[1] = append(ours[1], b.inSandbox(ctx, "latency", "https://api.test")-base)
		theirs[2] = append(theirs[2], peer("rate"))
		ours[2] = append(ours[2], b.inSandbox(ctx, "rate", "https://api.test"))
		cuts = append(cuts, b.cut(ctx, "deny-all", "hold", "https://api.test"), b.cut(ctx, "deny-all", "-ca", "upstream.pem", "hold", "https://relayed.test"))
		hostile = append(hostile, b.cut(ctx, "deny-all", "crowd", "https://ruled.test"), b.cut(ctx, tighter, "crowd", "https://ruled.test"))
	}
	if b.err != nil {
		return
	}
	fmt.Println("| Work | Paddock | Peer | Ratio | Target |\n|---|---|---|---|---|")
	for i, row := range []string{
		"| Relayed TLS | %.0f MB/s | direct: %.0f MB/s | %.2f | at least 0.5 |\n",
		"| Latency added to a kept-alive request, with injection | %.3f ms | mitmproxy: %.3f ms | %.2f | under 0.3 |\n",
		"| Requests a second, with injection | %.0f | mitmproxy: %.0f | %.1f | at least 10 |\n",
	} {
		fmt.Printf(row, median(ours[i]), median(theirs[i]), median(ours[i])/median(theirs[i]))
	}
	fmt.Printf("| A new policy cuts a connection, at worst | %.1f ms; in a hostile sandbox %.1f ms | | | under 100 ms |\n", slices.Max(cuts), slices.Max(hostile))
}
