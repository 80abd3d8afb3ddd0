package mcpclient

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestGlobalName(t *testing.T) {
	for name, want := range map[string]string{
		"orders": "orders", "my-server": "my_server", "a.b c": "a_b_c", "1st": "_1st", "": "_", "café": "café",
		"console": "console_mcp", "import": "import_mcp", "await": "await_mcp", "Map": "Map_mcp",
	} {
		if got := globalName(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func TestToolNames(t *testing.T) {
	long := strings.Repeat("x", 255)
	for _, c := range []struct{ tools, functions, failures string }{
		{"get-sum 2fa plain", "s.2fa=s._2fa s.get-sum=s.get_sum s.plain", ""},
		{"a-b a_b", "s.a-b s.a_b", ""},
		{"a-b a.b", "s.a-b s.a.b", ""},
		{"a-b a_b.c", "s.a-b s.a_b.c=s.a_b_c", ""},
		{"a..b .c _c", "s._c s.a__b", "s/.c"},
		{"a a", "s.a", "s/a"},
		{long + " " + long[1:], "s." + long[1:], "s/" + long},
	} {
		var specs []*mcp.Tool
		for name := range strings.FieldsSeq(c.tools) {
			specs = append(specs, &mcp.Tool{Name: name})
		}
		list := (&server{name: "s", global: "s"}).nameTools(specs)
		var functions []string
		for _, tool := range list.tools {
			functions = append(functions, strings.Join(append([]string{tool.Function}, tool.Aliases...), "="))
		}
		failures := slices.Sorted(maps.Keys(list.failures))
		if strings.Join(functions, " ") != c.functions || strings.Join(failures, " ") != c.failures {
			t.Errorf("%s: got %v and failures %v", c.tools, functions, failures)
		}
	}
}
