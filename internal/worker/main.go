// Package worker is the process that runs scripts, one at a time, for a host.
package worker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/confine"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
)

// restingMemory is how much the Go runtime may hold before the worker retires.
const restingMemory = 24 << 20

// maxGoStack holds the deepest permitted recursion, whose frames are much larger
// on arm64.
func maxGoStack() int {
	if runtime.GOARCH == "amd64" {
		return 64 << 20
	}
	return 256 << 20
}

// overhead is the memory that a worker may map beside the heap and a copy of it:
// the native stack while it doubles, call frames, the TypeScript parser.
func overhead() int { return 2*maxGoStack() + 64<<20 }

// RunIfAsked serves a host and exits, if the arguments say that the process is
// a worker. Otherwise it returns.
func RunIfAsked() {
	if len(os.Args) != 5 || os.Args[1] != protocol.RoleFlag {
		return
	}
	if err := serve(os.Args[2:]); !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, "paddock worker:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

type worker struct {
	conn        *protocol.Conn
	pipes       *pipes
	vm          *quickjs.VM
	callHost    quickjs.NativeID
	callLibrary quickjs.NativeID
	libraries   []*library
	run         *run
}

func serve(args []string) error {
	w, err := start(args)
	for err == nil {
		err = w.serveOne()
	}
	return err
}

// start boots, confines the process, and then greets the host.
func start(args []string) (*worker, error) {
	var numbers [3]int
	for i, arg := range args {
		var err error
		if numbers[i], err = strconv.Atoi(arg); err != nil {
			return nil, err
		}
	}
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(50)
	debug.SetMaxStack(maxGoStack())
	time.Local = time.UTC

	w := &worker{pipes: openPipes(numbers[0], numbers[1])}
	w.conn = protocol.NewConn(w.pipes, w.pipes)
	err := w.boot(int64(numbers[2]))
	if err == nil {
		err = confine.Self(confine.Options{Read: numbers[0], Write: numbers[1], Memory: uint64(numbers[2] + overhead())})
	}
	hello := protocol.Report{Kind: protocol.Hello, Version: protocol.Version}
	if err != nil {
		hello.Text = err.Error()
	}
	w.conn.SendReport(&hello)
	return w, errors.Join(err, w.conn.Flush())
}

// boot builds the heap image that every run starts from.
func (w *worker) boot(capacity int64) error {
	if err := w.pipes.prepare(); err != nil {
		return err
	}
	vm, err := quickjs.New(capacity)
	if err != nil {
		return err
	}
	w.vm = vm
	vm.Poll = func() error { return w.run.poll() }
	vm.Import = func(importer, specifier string) (string, string, bool) {
		return w.run.importModule(importer, specifier)
	}
	vm.Missing = func(group quickjs.Value, name string, needed bool) quickjs.Value {
		return w.run.missing(group, name, needed)
	}
	w.callHost = vm.Register(func(function int, _ quickjs.Value, args []quickjs.Value) quickjs.Value {
		return w.run.callHost(function, args)
	})
	w.installConsole()
	w.installClock()
	w.installTimers()
	w.watchRaces()
	installExtras(vm)
	installGlobals := w.installLibraries()
	vm.Harden()
	installGlobals()
	vm.Snapshot()
	return nil
}

func (w *worker) serveOne() error {
	start, err := w.conn.ReadStart()
	if err != nil {
		return err
	}
	w.run = &run{worker: w, start: start}
	report, err := w.run.execute()
	if err != nil {
		return err
	}
	if report != nil {
		report.PeakMemory, report.Retire = int(w.vm.PeakMemory()), w.run.shouldRetire()
		w.conn.SendReport(report)
		if err := w.conn.Flush(); err != nil {
			return err
		}
	}
	// The host has its answer: the clean-up delays nobody.
	w.run = nil
	w.conn.Rest()
	return w.vm.Reset()
}

// hasGrown reports whether deep recursion or a large source has left the Go
// runtime holding memory that an idle worker should not.
func hasGrown() bool {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()-samples[1].Value.Uint64() > restingMemory
}
