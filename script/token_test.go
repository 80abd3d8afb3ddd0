package script

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
)

func pausedSample(t testing.TB) (*Runner, Functions, *Result) {
	runner, err := NewRunner(Config{Continuations: ContinuationConfig{Keys: [][]byte{bytes.Repeat([]byte{1}, 32)}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runner.Close() })
	functions := Functions{"f": Func(func() int { return 1 }), "ask": Func(func(string) error { return Interrupt("may I") })}
	res, err := runner.Run(context.Background(), Request{
		Source:    `await f(); await new Promise(r => setTimeout(r)); if (globalThis.added) return; await ask('top secret')`,
		Functions: functions, Labels: []string{"label"}, Limits: Limits{Calls: 9},
	})
	if err != nil {
		t.Fatal(err)
	}
	return runner, functions, res
}

// FuzzToken attacks the seal. Only the token that was issued may open.
func FuzzToken(f *testing.F) {
	runner, _, res := pausedSample(f)
	f.Add(res.Continuation)
	f.Add(tokenPrefix + "AQ")
	f.Fuzz(func(t *testing.T, token string) {
		paused, err := runner.Inspect(t.Context(), token, "")
		if err != nil && !errors.Is(err, CodeContinuation) || err == nil && paused.Interruptions[0].Arguments.String() != `["top secret"]` {
			t.Fatal(paused, err)
		}
	})
}

// FuzzLedger attacks what lies under the seal, as if the key had leaked.
func FuzzLedger(f *testing.F) {
	runner, _, res := pausedSample(f)
	sample, err := runner.vault.ticket(res.Continuation, "")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(ledger.Encode(sample.entries))
	plain := []byte{0} // small pieces are not compressed
	for i := range sample.entries {
		plain = append(plain, ledger.Encode(sample.entries[i : i+1])[1:]...)
	}
	f.Add(plain)
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := ledger.Decode(data)
		if err != nil {
			return
		}
		token, err := runner.vault.token(ticket{expires: time.Now().Add(time.Hour), entries: entries}, "")
		if err != nil {
			return
		}
		paused, err := runner.Inspect(t.Context(), token, "")
		if err != nil {
			if !errors.Is(err, ledger.ErrMalformed) {
				t.Fatal(err)
			}
			return
		}
		if _, err := marshal(paused); err != nil {
			t.Fatal(err)
		}
	})
}

func TestTokenHidesItsContents(t *testing.T) {
	_, _, res := pausedSample(t)
	sealed, err := tokenEncoding.DecodeString(strings.TrimPrefix(res.Continuation, tokenPrefix))
	if err != nil {
		t.Fatal(err)
	}
	for i := range sealed {
		if entries, err := ledger.Decode(sealed[i:]); err == nil && len(entries) > 4 || bytes.HasPrefix(sealed[i:], []byte("secret")) {
			t.Fatalf("the token can be read from byte %d", i)
		}
	}
}

func TestDivergenceAfterAnUpgradeSaysSo(t *testing.T) {
	runner, functions, res := pausedSample(t)
	old, err := runner.vault.ticket(res.Continuation, "")
	if err != nil {
		t.Fatal(err)
	}
	old.entries[0].Index = ledger.Semantics + 1
	token, _ := runner.vault.token(old, "")
	functions["added"] = functions["f"]
	_, err = runner.Resume(t.Context(), ResumeRequest{Continuation: token, Functions: functions, Answers: map[string]any{res.Interruptions[0].ID: true}})
	if !errors.Is(err, CodeContinuation) || !strings.Contains(err.Error(), "of the guest's semantics") {
		t.Errorf("got %v", err)
	}
}
