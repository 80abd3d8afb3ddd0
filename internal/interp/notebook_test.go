//go:build linux

package interp

import "testing"

func TestPythonShellLines(t *testing.T) {
	r := start(t, Python)
	for code, want := range map[string]string{
		"print(1)\n!echo \"it's\" 2\nprint(3)":           "1\nit's 2\n3\n",
		"for n in 1, 2:\n    !echo {n} {absent} ${n}x":   "1 {absent} x\n2 {absent} x\n",
		"!echo a \\\n b\n!exit 3\n%matplotlib inline":    "a b\n",
		"print('''\n!echo text''', (1\n!= 2))\n!echo ok": "\n!echo text True\nok\n",
	} {
		equal(t, r.ok(code).Stdout, want)
	}
	contains(t, r.fails("!true\n1/0", "ZeroDivisionError", 2).Traceback, "1/0")
	r.fails("!true\n%time 1", "SyntaxError", 2)
}
