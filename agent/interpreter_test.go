package agent_test

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestRunCode(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	python := func(code string) toolArgs { return toolArgs{"language": "python", "code": code} }
	u.gives("run_code", python("import os, sys, time; x = 41"), "(no output)")
	u.valueIs(u.gives("run_code", python("print('out'); print('err', file=sys.stderr); {'n': [x + 1, 2**70]}"), "out\n[stderr]\nerr\n{'n': [42, 1180591620717411303424]}"),
		`{"stdout":"out\n","stderr":"err\n","value":{"n":[42,1180591620717411303424]},"tables":[],"images":[]}`)
	u.fails("run_code", python("print('before')\n1 / 0"), "before\n", "line 2", "ZeroDivisionError: division by zero")
	u.fails("run_code", toolArgs{"code": "time.sleep(1000)", "timeout": 0.2}, "run_code: the command timed out (timeout limit: 200ms); the variables are kept")
	u.gives("run_code", toolArgs{"code": "x", "timeout": 1e300}, "41")
	u.sh("seq 0 299999 | cmp - " + u.savedFile(u.ok("run_code", python("print(*range(300000), sep='\\n'); x"), "299999\n41").Text))
	if out := u.ok("run_code", python("'y' * 100000"), "bytes cut"); len(out.Text) > 41000 {
		t.Errorf("the reply has %d bytes", len(out.Text))
	}

	other := toolUser{t, u.kit, localtest.Open(t, sandbox.Config{})}
	other.fails("run_code", python("x"), "has no variables of earlier calls", "NameError")

	u.fails("run_code", python("os._exit(1)"), "variables")
	u.gives("run_code", python("'x' in dir()"), "[this interpreter has just started, and has no variables of earlier calls]\nFalse")
	u.fails("run_code", toolArgs{"language": "ruby", "code": "1"}, "python")
	u.fails("run_code", toolArgs{"code": "1", "timeout": -1}, "timeout")
}

func TestRunCodeInOtherLanguages(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	sql := func(code string) toolArgs { return toolArgs{"language": "sql", "code": code} }
	u.write(map[string]string{"sales.csv": "region,units\n\"North\tEast\",1500000.5\nWest,\n"})
	u.ok("run_code", sql("CREATE TABLE kept AS SELECT * FROM 'sales.csv'"))
	out := u.gives("run_code", sql("SELECT * FROM kept"), "region\tunits\n\"North\\tEast\"\t1500000.5\nWest\tNULL")
	u.valueIs(out, `{"stdout":"","stderr":"","value":null,"tables":[{"columns":["region","units"],"rows":[["North\tEast",1500000.5],["West",null]],"total_rows":2}],"images":[]}`)
	u.ok("run_code", sql("WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 2000) SELECT n FROM t"), "\n50\n[50 of 2000 rows, 1 of 1 columns]")
	u.gives("run_code", sql("SELECT region FROM kept WHERE false"), "region\n[0 of 0 rows, 1 of 1 columns]")
	u.fails("run_code", sql("SELECT nothing_ FROM kept"), "nothing_")

	testkit.Need(t, u.sh("command -v node || true") != "", "node in /usr")
	u.gives("run_code", toolArgs{"language": "javascript", "code": "const n = await 41; console.log('hi')"}, "hi")
	u.gives("run_code", toolArgs{"language": "javascript", "code": "n + 1"}, "42")
	u.fails("run_code", toolArgs{"language": "javascript", "code": "null.x"}, "TypeError")
}

func TestRunCodeShowsCharts(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	testkit.Need(t, !u.call("run_code", toolArgs{"code": "import matplotlib.pyplot as plt"}).IsError, "matplotlib in /usr")
	out := u.ok("run_code", toolArgs{"code": "plt.plot([1, 3, 2]);"}, "[image 1]")
	if len(out.Images) != 1 || !strings.HasPrefix(string(out.Images[0].Data), "\x89PNG") {
		t.Errorf("got %d images", len(out.Images))
	}
	out = u.fails("run_code", toolArgs{"code": `
from PIL import Image
class Broken:
    def _repr_png_(self): return b"\x89PNG\r\n\x1a\nbroken"
display(Broken())
for _ in range(10): display(Image.new("L", (4, 4)))
1 / 0`}, "left out: it starts as PNG", "[image 9]\n[an image is left out: a cell can show 10]", "ZeroDivisionError")
	if len(out.Images) != 9 {
		t.Errorf("got %d images", len(out.Images))
	}
}
