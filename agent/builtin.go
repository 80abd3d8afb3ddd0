package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/script/js"
)

// builtin returns a tool that touches only the sandbox, and gives programs a Value. An
// error of fn goes to the model, after the text that came with it, unless it is fatal.
func builtin[Value, In any](name, description string, fn func(context.Context, *sandbox.Sandbox, In) (Output, error)) Tool {
	tool := Func(name, description, func(ctx context.Context, sb *sandbox.Sandbox, in In) (Output, error) {
		out, err := fn(ctx, sb, in)
		switch {
		case err == nil:
			return out, nil
		case ctx.Err() != nil:
			return Output{}, context.Cause(ctx)
		case sandboxGone(err):
			return Output{}, err
		case out.Text != "" && !strings.HasSuffix(out.Text, "\n"):
			out.Text += "\n"
		}
		text := fmt.Sprintf("%s%s: %s", out.Text, name, public(err))
		if _, ok := errors.AsType[*native.HostError](err); ok {
			return Output{}, &partlyTold{err, &js.Error{Name: "ToolError", Message: text}}
		}
		return Output{Text: text, Images: out.Images, IsError: true}, nil
	})
	call := tool.Call
	tool.Call = func(ctx context.Context, sb *sandbox.Sandbox, args json.RawMessage) (Output, error) {
		var parsed any
		_ = json.Unmarshal(args, &parsed) // call reports it
		if key, found := respelt(parsed); found {
			return failure("%s: %.80q is given twice, in different cases.", name, key), nil
		}
		return call(ctx, sb, args)
	}
	tool.Idempotent, tool.OutputSchema = true, codemode.Func[struct{}, Value](name, "", nil).OutputSchema
	return tool
}

// public is the text of a sandbox's error, less what it says of the host.
func public(err error) string {
	if host, ok := errors.AsType[*native.HostError](err); ok {
		return host.Public
	}
	return err.Error()
}

// partlyTold is an error for the host, with other words for the model.
type partlyTold struct {
	error
	told *js.Error
}

func (e *partlyTold) Unwrap() []error { return []error{e.told, e.error} }

// respelt finds two keys that encoding/json takes for one. Whoever approves the call
// could not tell which of them counts.
func respelt(v any) (key string, found bool) {
	parts, _ := v.([]any)
	fields, _ := v.(map[string]any)
	seen := map[string]bool{}
	for key, part := range fields {
		if key = strings.ToLower(strings.ToUpper(key)); seen[key] {
			return key, true
		}
		seen[key], parts = true, append(parts, part)
	}
	for _, part := range parts {
		if key, found := respelt(part); found {
			return key, true
		}
	}
	return "", false
}

// readOnly marks a tool that changes nothing.
func readOnly(t Tool) Tool {
	t.Parallel = true
	return t
}

func sandboxGone(err error) bool {
	_, lost := errors.AsType[*sandbox.LostError](err)
	return lost || errors.Is(err, sandbox.ErrClosed)
}

// bounded returns a model's number within its range, or for none the default.
func bounded(n, otherwise, low, high int) int {
	if n <= 0 {
		n = otherwise
	}
	return min(max(n, low), high)
}

// clipped returns a line of about n bytes at most.
func clipped(line string, n int) string {
	if len(line) <= n {
		return line
	}
	return strings.ToValidUTF8(line[:n], "") + " [… line cut]"
}

// oneLine quotes a name that could not otherwise be read back from a listing.
func oneLine(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }) {
		return strconv.Quote(name)
	}
	return name
}

// bySandbox keeps a T for each sandbox until that has ended. It is safe for concurrent use.
type bySandbox[T any, P interface {
	*T
	drop()
}] struct{ states sync.Map }

func (b *bySandbox[T, P]) of(sb *sandbox.Sandbox) P {
	state, known := b.states.LoadOrStore(sb, P(new(T)))
	if !known {
		go func() {
			<-sb.Done()
			b.states.Delete(sb)
			state.(P).drop()
		}()
	}
	return state.(P)
}
