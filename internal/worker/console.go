package worker

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
)

type consoleState struct {
	bytes, entries int
	cut            bool
}

func (w *worker) installConsole() {
	vm := w.vm
	console := vm.NewObject()
	define := func(name string, fn func(args []quickjs.Value)) {
		vm.DefineMethod(console, name, 0, func(_ int, _ quickjs.Value, args []quickjs.Value) quickjs.Value {
			fn(args)
			return quickjs.Undefined
		})
	}
	level := func(name string) protocol.Level { return protocol.Level(slices.Index(protocol.Levels[:], name)) }
	for _, m := range [][2]string{
		{"log", "log"}, {"info", "info"}, {"warn", "warn"}, {"error", "error"}, {"debug", "debug"},
		{"trace", "debug"}, {"table", "log"}, {"group", "log"}, {"groupCollapsed", "log"},
	} {
		define(m[0], func(args []quickjs.Value) { w.run.log(level(m[1]), "", args) })
	}
	define("dir", func(args []quickjs.Value) { w.run.log(level("log"), "", args[:min(1, len(args))]) })
	define("assert", func(args []quickjs.Value) {
		if !vm.Truthy(quickjs.Arg(args, 0)) {
			w.run.log(level("error"), "Assertion failed: ", args[min(1, len(args)):])
		}
	})
	for _, name := range []string{"groupEnd", "clear", "time", "timeLog", "timeEnd", "count", "countReset"} {
		define(name, func([]quickjs.Value) {})
	}
	vm.Define(vm.Global(), "console", console, 0)
}

// log sends each entry at once, so that it survives if the worker is killed.
func (r *run) log(level protocol.Level, prefix string, args []quickjs.Value) {
	c := &r.console
	if c.cut {
		return
	}
	room := r.start.Limits.Console - c.bytes - 1 // an entry counts its line end
	text := strings.ToValidUTF8(prefix+r.format(args, room+1), "\uFFFD")
	if c.cut = len(text) > room; c.cut {
		text = strings.ToValidUTF8(text[:max(room, 0)], "") +
			fmt.Sprintf("… (console output is cut at the limit of %d bytes)", r.start.Limits.Console)
	}
	c.bytes += len(text) + 1
	if c.entries++; c.entries > r.start.SeenLogs {
		r.send(&protocol.Report{Kind: protocol.Log, Level: level, Text: text})
		r.flush()
	}
}

// format joins args as console.log does, stopping soon after limit bytes.
func (r *run) format(args []quickjs.Value, limit int) string {
	var out strings.Builder
	show := func(v quickjs.Value, verb byte) {
		room := limit - out.Len()
		if v.IsNumber() && verb == 'i' {
			v = quickjs.Number(math.Trunc(v.Float()))
		}
		switch {
		case verb == 'c':
		case verb == 's' && v.IsString():
			out.WriteString(quickjs.Text(v, room))
		default:
			out.WriteString(r.vm.Inspect(v, room))
		}
	}
	used := 0
	if len(args) > 1 && args[0].IsString() {
		pattern := quickjs.Text(args[0], limit)
		used = 1
		for i := 0; i < len(pattern); i++ {
			switch rest := pattern[i:]; {
			case strings.HasPrefix(rest, "%%"):
				out.WriteByte('%')
				i++
			case len(rest) > 1 && rest[0] == '%' && used < len(args) && strings.IndexByte("sdifoOjc", rest[1]) >= 0:
				show(args[used], rest[1])
				used++
				i++
			default:
				out.WriteByte(rest[0])
			}
		}
	}
	for i := used; i < len(args) && out.Len() < limit; i++ {
		if i > 0 {
			out.WriteByte(' ')
		}
		show(args[i], 's')
	}
	return out.String()
}
