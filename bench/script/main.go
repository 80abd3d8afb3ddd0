// Command script measures scripts beside the npm package run, and prints the
// table of docs/performance.md. Start it with: bench/run script
package main

import (
	"bufio"
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/proctest"
)

//go:embed workloads/*.js
var workloads embed.FS

func workload(name string) string {
	source, err := workloads.ReadFile("workloads/" + name + ".js")
	if err != nil {
		panic(err)
	}
	return string(source)
}

// measure is one row of the table.
type measure struct {
	name, unit string
	job        job
	target     float64 // how many times better Paddock should be; 0 for a part of the mean
}

func measures() []measure {
	latency := func(name string) job { return job{Mode: "latency", Source: workload(name)} }
	return []measure{
		{"warm fresh run (ret1)", "ms", latency("ret1"), 50},
		{"100 sequential host calls", "ms", latency("calls100"), 10},
		{"two parallel calls and 1,000 rows", "ms", latency("rows"), 8},
		{"runs a second, 8 at once", "/s", job{Mode: "throughput", Source: workload("ret1"), Count: 8}, 40},
		{"first run in a new process", "ms", job{Mode: "first", Source: workload("ret1")}, 10},
		{"memory with 32 at once", "MiB", job{Mode: "hold", Source: "const r = await tools.rows(); await tools.hold(); return r.length", Count: 32}, 8},
		{"pause after 50 calls", "ms", job{Mode: "pause", Source: workload("pause50")}, 8},
		{"resume after 50 calls", "ms", job{Mode: "resume", Source: workload("pause50")}, 8},
		{"token after 50 calls", "bytes", job{Mode: "token", Source: workload("pause50")}, 4},
		{"fib", "ms", latency("fib"), 0},
		{"sort", "ms", latency("sort"), 0},
		{"json", "ms", latency("json"), 0},
		{"regex", "ms", latency("regex"), 0},
	}
}

func main() {
	subjectJob := flag.String("subject", "", "measure Paddock on this job (the driver sets it)")
	peer := flag.String("peer", "bench/peer/subject.ts", "the peer's subject")
	only := flag.String("only", "", "a regular expression that selects rows")
	rounds := flag.Int("rounds", 5, "new processes for each row and side")
	seconds := flag.Float64("seconds", 1, "time to warm up, and again to measure, in each process")
	flag.Parse()
	var err error
	if *subjectJob != "" {
		err = beSubject(*subjectJob)
	} else {
		err = compare(*peer, *only, *rounds, *seconds)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(peer, only string, rounds int, seconds float64) error {
	selected, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	sides := [2][]string{{self, "-subject"}, {"node", "--no-warnings", peer}}
	fmt.Println("| Work | Paddock | `run` | Times better | Target |\n|---|---:|---:|---:|---:|")
	var parts []float64
	for _, m := range measures() {
		if !selected.MatchString(m.name) {
			continue
		}
		m.job.Seconds = seconds
		ours, theirs, err := medians(sides, m.job, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		ratio := theirs / ours
		if m.unit == "/s" {
			ratio = 1 / ratio
		}
		if m.target == 0 {
			parts = append(parts, ratio)
		}
		fmt.Printf("| %s | %s %s | %s %s | %s | %s |\n", m.name, short(ours), m.unit, short(theirs), m.unit, short(ratio), verdict(ratio, m.target))
	}
	if len(parts) > 1 {
		mean := 1.0
		for _, ratio := range parts {
			mean *= math.Pow(ratio, 1/float64(len(parts)))
		}
		fmt.Printf("| geometric mean of those %d | | | %s | %s |\n", len(parts), short(mean), verdict(mean, 1))
	}
	if selected.MatchString("replay") {
		return replayCost(sides[0], seconds)
	}
	return nil
}

// replayCost shows how resuming grows with the ledger, for Paddock alone.
func replayCost(paddock []string, seconds float64) error {
	fmt.Println("\n| Recorded calls | Resume | For each call |\n|---:|---:|---:|")
	for _, calls := range []int{100, 1000, 10_000} {
		source := strings.Replace(workload("pause50"), "50", strconv.Itoa(calls), 1)
		a, err := ask(paddock, job{Mode: "resume", Source: source, Seconds: seconds})
		if err != nil {
			return err
		}
		ms := median(a.Samples)
		fmt.Printf("| %d | %s ms | %s µs |\n", calls, short(ms), short(1000*ms/float64(calls)))
	}
	return nil
}

// medians alternates the sides, so that a slow spell of the machine hits both.
func medians(sides [2][]string, j job, rounds int) (ours, theirs float64, err error) {
	var results [2][]float64
	for range rounds {
		var answers [2]answer
		for i, command := range sides {
			if answers[i], err = ask(command, j); err != nil {
				return 0, 0, err
			}
			results[i] = append(results[i], median(answers[i].Samples))
		}
		if !bytes.Equal(answers[0].Value, answers[1].Value) {
			return 0, 0, fmt.Errorf("the values differ: %s and %s", answers[0].Value, answers[1].Value)
		}
	}
	return median(results[0]), median(results[1]), nil
}

func ask(command []string, j job) (a answer, err error) {
	arg, err := json.Marshal(j)
	if err != nil {
		return a, err
	}
	cmd := exec.Command(command[0], append(command[1:], string(arg))...)
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return a, err
	}
	line, err := bufio.NewReader(stdout).ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &a)
	}
	if err == nil && j.Mode == "hold" {
		var kib int
		kib, err = proctest.TreePSS(cmd.Process.Pid)
		a.Samples = []float64{float64(kib) / 1024}
	}
	return a, errors.Join(err, stdin.Close(), cmd.Wait())
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
}

// short keeps three significant digits, without an exponent.
func short(f float64) string {
	return fmt.Sprintf("%.*f", max(0, 2-int(math.Floor(math.Log10(f)))), f)
}

func verdict(ratio, target float64) string {
	switch {
	case target == 0:
		return ""
	case ratio < target:
		return fmt.Sprint(target, ", missed")
	}
	return fmt.Sprint(target)
}
