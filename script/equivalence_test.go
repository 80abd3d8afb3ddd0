package script_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// writer makes programs whose value and effects do not depend on small
// differences of timing: the sides of a race are far apart, and all are awaited.
type writer struct {
	*rand.Rand
	calls int
	gap   int // between the sides of a race, in milliseconds
}

// call makes a call whose interruptions are answered together with its group's.
func (w *writer) call(group, ms int, fails bool) string {
	w.calls++
	return fmt.Sprintf("step({name: 'c%d', group: %d, ms: %d, fails: %t, noise: [Math.random(), Date.now()]})", w.calls, group, ms, fails)
}

// expression returns one that awaits all that it starts.
func (w *writer) expression(depth int) string {
	several := func(format string) string {
		parts := make([]string, 2+w.IntN(2))
		for i := range parts {
			parts[i] = fmt.Sprintf(format, w.expression(depth-1))
		}
		return strings.Join(parts, ", ")
	}
	group, kind := w.calls, w.IntN(7)
	if depth > 0 && w.IntN(4) > 0 {
		kind = 7 + w.IntN(2)
	}
	switch kind {
	case 0:
		return "await " + w.call(group, w.IntN(3), false)
	case 1:
		return "await " + w.call(group, 0, true) + ".catch(e => 'failed ' + e.message)"
	case 2:
		return "now." + w.call(group, 0, false)
	case 3: // racing
		sides := []string{w.call(group, 0, w.IntN(4) == 0), w.call(group, w.gap, false)}
		w.Shuffle(2, func(i, j int) { sides[i], sides[j] = sides[j], sides[i] })
		return fmt.Sprintf("await settle('%s', [%s])", []string{"race", "any"}[w.IntN(2)], strings.Join(sides, ", "))
	case 4: // the first failure wins
		return fmt.Sprintf("await settle('all', [%s, %s])", w.call(group, w.gap, true), w.call(group, 0, true))
	case 5: // timed
		if w.IntN(2) == 0 {
			return "await within(5000, " + w.call(group, 0, false) + ")"
		}
		return "await within(1, " + w.call(group, w.gap, false) + ")"
	case 6:
		return fmt.Sprintf("await nap(%d)", w.IntN(4))
	case 7: // sequential
		return "[" + several("%s") + "]"
	default: // parallel
		return "await Promise.all([" + several("(async () => %s)()") + "])"
	}
}

func (w *writer) program() string {
	ending := "return value"
	if w.IntN(5) == 0 {
		ending = "await " + w.call(w.calls, 0, true)
	}
	return `
const settle = async (how, sides) => { const first = await Promise[how](sides).catch(e => 'lost ' + e.message); await Promise.allSettled(sides); return first }
const within = async (ms, call) => { let t; const first = await Promise.race([call, new Promise(r => t = setTimeout(r, ms, 'late'))]); clearTimeout(t); await call; return first }
const nap = async ms => { const began = Date.now(); await new Promise(r => setTimeout(r, ms)); return Date.now() - began >= ms }
const value = ` + w.expression(3) + "\n" + ending
}

type step struct {
	Name      string
	Group, MS int
	Fails     bool
	Noise     []float64
}

// play runs a program to its end. Each call first interrupts as often as asks
// says, and each resume answers some of the groups that wait.
func play(t *testing.T, runner *script.Runner, source string, random *rand.Rand, asks map[string]int) (outcome string, pauses int) {
	var w world
	functions := script.Functions{"step": script.Func(func(ctx context.Context, s step) (string, error) {
		if call, _ := script.CallFrom(ctx); len(call.Answers) < asks[s.Name] {
			return "", script.Interrupt(s.Group)
		}
		w.did(s.Name)
		if err := sleep(ctx, s.MS); err != nil || !s.Fails {
			return s.Name, err
		}
		return "", js.Errorf("%s", s.Name)
	})}
	functions["now.step"] = functions["step"].Sync()
	res, err := runner.Run(t.Context(), script.Request{Source: source, Functions: functions})
	for ; res.Status == script.StatusInterrupted; pauses++ {
		chosen := map[string]bool{res.Interruptions[random.IntN(len(res.Interruptions))].Payload.String(): true}
		req := script.ResumeRequest{Continuation: res.Continuation, Functions: functions, Answers: map[string]any{}}
		for _, in := range res.Interruptions {
			group := in.Payload.String()
			if _, decided := chosen[group]; !decided {
				chosen[group] = random.IntN(2) == 0
			}
			if chosen[group] {
				req.Answers[in.ID] = nil
			}
		}
		res, err = runner.Resume(t.Context(), req)
	}
	if err != nil && res.Error.Code != script.CodeException {
		t.Fatalf("%v\n%s", err, source)
	}
	return fmt.Sprintf("%s %v; effects: %s", res.Value, err, &w), pauses
}

func TestPausingAnywhereChangesNothing(t *testing.T) {
	const lanes = 12 // the programs mostly sleep
	seeds := uint64(96)
	if testkit.Thorough() {
		seeds = 1200
	}
	eachKind(t, func(t *testing.T, config script.Config) {
		config.Limits.Timeout = 3 * time.Minute
		runner := newRunner(t, config)
		var first uint64
		if config.Continuations.Store != nil {
			first = 1000
		}
		var wg sync.WaitGroup
		for lane := range uint64(lanes) {
			wg.Go(func() {
				for seed := first + lane; seed < first+seeds; seed += lanes {
					t.Run(fmt.Sprint(seed), func(t *testing.T) {
						patiently(t, 300*time.Millisecond, func(gap time.Duration) error { return compare(t, runner, seed, gap) })
					})
				}
			})
		}
		wg.Wait()
	})
}

// compare plays one program with and without pauses.
func compare(t *testing.T, runner *script.Runner, seed uint64, gap time.Duration) error {
	w := &writer{Rand: rand.New(rand.NewPCG(seed, 0)), gap: int(gap.Milliseconds())}
	source := w.program()
	asks := map[string]int{fmt.Sprint("c", w.calls): 1}
	for i := 1; i < w.calls; i++ {
		asks[fmt.Sprint("c", i)] = max(0, w.IntN(5)-2)
	}
	plain, _ := play(t, runner, source, nil, nil)
	paused, pauses := play(t, runner, source, rand.New(rand.NewPCG(seed, 1)), asks)
	if plain != paused || pauses == 0 && w.calls > 0 {
		return fmt.Errorf("without pauses: %s\nwith %d pauses:  %s\n%v%s", plain, pauses, paused, asks, source)
	}
	return nil
}
