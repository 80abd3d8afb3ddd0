package workspace_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestCells(t *testing.T) {
	c, sb := newSandbox(t)
	testkit.Need(t, c.Sh(t, sb, "command -v python3 || true") != "", "python3")
	run := func(cell api.Cell) api.CellResult {
		return servertest.Call[api.CellResult](t, c, "POST "+sb+"/cells", cell)
	}
	var first sync.WaitGroup
	for range 3 { // They must share the interpreter that one of them starts.
		first.Go(func() { c.Do(t, "POST "+sb+"/cells", api.Cell{Code: "n = globals().get('n', 0) + 1"}) })
	}
	first.Wait()
	if res := run(api.Cell{Code: "print('é'); {'n': n}"}); res.Count != 4 || res.Stdout.Text != "é\n" || !res.Outputs[0].Main || string(res.Outputs[0].JSON) != `{"n":3}` {
		t.Errorf("got %+v", res)
	}
	if res := run(api.Cell{Interpreter: api.Interpreter{Context: "other"}, Code: "n"}); res.Error == nil || res.Error.Name != "NameError" {
		t.Errorf("another context gave %+v", res)
	}
	if res := run(api.Cell{Interpreter: api.Interpreter{Language: "sql"}, Code: "select 1 as a"}); fmt.Sprint(*res.Outputs[0].Table) != "{[{a integer}] [[1]] 1}" {
		t.Errorf("got %+v", res.Outputs[0].Table)
	}

	spin := api.Cell{Code: "import time\nprint('go', flush=True)\ntime.sleep(1000)"}
	s := open(t, c, "POST "+sb+"/cells?stream=true", spin)
	s.next()
	servertest.Call[any](t, c, "POST "+sb+"/cells/interrupt", nil)
	if _, last := s.rest(); last.Result == nil || !strings.Contains(last.Result.Stopped, "interrupted") || last.Result.Stdout.Text != "" {
		t.Errorf("got %+v", last)
	}
	s = open(t, c, "POST "+sb+"/cells?stream=true", spin)
	s.next()
	s.Close()
	spin.TimeoutMS = 500
	if res := run(spin); !strings.Contains(res.Stopped, "timeout") {
		t.Errorf("got %+v", res)
	}
	servertest.Call[any](t, c, "POST "+sb+"/pause", nil)
	if res := run(api.Cell{Code: "n"}); len(res.Outputs) != 1 || res.Outputs[0].Text != "3" {
		t.Errorf("the variables did not last: %+v", res)
	}
	for _, end := range []string{"/cells/reset", "/stop"} {
		servertest.Call[any](t, c, "POST "+sb+end, nil)
		if res := run(api.Cell{Code: "was = 'n' in globals(); n = 1; was"}); res.Count != 1 || res.Outputs[0].Text != "False" {
			t.Errorf("after %s: %+v", end, res)
		}
	}
}
