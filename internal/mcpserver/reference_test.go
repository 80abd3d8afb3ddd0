package mcpserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// report is what client.mjs prints.
type report struct {
	Tools   json.RawMessage
	Results []struct {
		Content []struct{ Type, Text, MIMEType, Data string }
		IsError bool
	}
	Questions []struct {
		Message         string
		RequestedSchema json.RawMessage
	}
	Errors []string
}

func (r report) text(i int) string { return r.Results[i].Content[0].Text }

// official makes calls with the official TypeScript client.
func (s site) official(plan object, calls ...object) (r report) {
	s.t.Helper()
	plan["calls"] = calls
	data, _ := json.Marshal(plan)
	var stderr bytes.Buffer
	cmd := s.command("node", filepath.Join(testkit.NodeDir(), "client.mjs"))
	cmd.Stdin, cmd.Stderr = bytes.NewReader(data), &stderr
	out, err := cmd.Output()
	if err != nil || json.Unmarshal(out, &r) != nil || len(r.Errors) > 0 {
		s.t.Fatalf("%v\n%s%s", err, out, &stderr)
	}
	return r
}

func call(tool, name string, value any) object {
	return object{"name": tool, "arguments": object{name: value}}
}

func withFiles(t *testing.T, more object) (site, string) {
	dir := t.TempDir()
	more["files"] = object{"command": testkit.NodeTool(t, "mcp-server-filesystem"), "args": []string{dir}}
	return newSite(t, more), dir
}

func TestOfficialClientAndReferenceServers(t *testing.T) {
	for _, transport := range []string{"stdio", "http"} {
		t.Run(transport, func(t *testing.T) {
			s, dir := withFiles(t, object{"everything": object{"command": testkit.NodeTool(t, "mcp-server-everything"), "args": []string{"stdio"}}})
			plan := object{"command": testkit.Build(t, "cmd/paddock"), "args": []string{"mcp", "--mcp", "mcp.json", "--ask", "files.write*"}}
			if transport == "http" {
				plan = object{"url": s.listen("sesame", "--ask", "files.write*"), "key": "sesame"}
			}
			write := func(names string) object {
				return call("execute", "code", fmt.Sprintf(`const out = []
					for (const name of %q) out.push(await files.write_file({path: %q + '/' + name, content: name}).then(() => name, e => e.name))
					return out`, names, dir))
			}

			r := s.official(plan,
				call("search", "query", "files read text file"),
				call("execute", "code", `return everything.get_sum({a: 40, b: 2})`),
				call("execute", "code", `return everything['get-tiny-image']()`),
				call("execute", "code", `return everything.get_sum({a: '40'})`),
				write("p"))
			want(t, r.text(0), "read_text_file(", "path: string")
			want(t, r.text(1), "42")
			if blocks := r.Results[2].Content; len(blocks) != 2 || blocks[1].Type != "image" || blocks[1].MIMEType != "image/png" ||
				!strings.HasPrefix(blocks[1].Data, "iVBOR") || strings.Contains(blocks[0].Text, "iVBOR") {
				t.Errorf("got %+v", blocks)
			}
			if want(t, r.text(3), "TypeError"); !r.Results[3].IsError {
				t.Error("a failure is no error")
			}
			id := parkedID(t, r.text(4))
			s.cli(0, "resume", id, "--approve", "all")

			yes := object{"action": "accept", "content": object{"approve": true}}
			plan["replies"] = []object{yes, {"action": "decline"}, {"action": "accept", "content": object{"approve": false}}, {"action": "cancel"}, yes}
			r = s.official(plan, call("pick_up", "id", id), write("abcde"))
			want(t, r.text(0), `["p"]`)
			want(t, r.text(1), `["a","DeniedError","DeniedError","DeniedError","e"]`)
			want(t, r.Questions[4].Message, "files.write_file(", `"content":"e"`)
			want(t, string(r.Questions[4].RequestedSchema), `"type":"boolean"`, `"required":["approve"]`)
			if written, _ := os.ReadDir(dir); len(written) != 3 {
				t.Errorf("written: %v", written)
			}
		})
	}
}

// TestBytesReturnedToTheModel measures the example in docs/mcp.md, and holds the page to it.
func TestBytesReturnedToTheModel(t *testing.T) {
	s, dir := withFiles(t, object{})
	direct := []object{call("list_directory", "path", dir)}
	for day := range 20 {
		var orders []object
		for i := range 50 {
			orders = append(orders, object{"id": day*50 + i, "status": []string{"delivered", "shipped", "damaged"}[i%3], "cents": 100 * (day + i)})
		}
		data, _ := json.Marshal(orders)
		path := filepath.Join(dir, fmt.Sprintf("day-%02d.json", day))
		check(t, os.WriteFile(path, data, 0o600))
		direct = append(direct, call("read_text_file", "path", path))
	}
	page, err := os.ReadFile("../../docs/mcp.md")
	check(t, err)
	_, program, _ := strings.Cut(string(page), "```js\n")
	program, _, _ = strings.Cut(program, "```")

	without := s.official(object{"command": testkit.NodeTool(t, "mcp-server-filesystem"), "args": []string{dir}}, direct...)
	with := s.official(object{"command": testkit.Build(t, "cmd/paddock"), "args": []string{"mcp", "--mcp", "mcp.json"}},
		call("search", "query", "files list directory read text file"), call("execute", "code", strings.ReplaceAll(program, "/orders", filepath.ToSlash(dir))))
	total := 0
	for i := range without.Results {
		total += len(without.text(i))
	}
	t.Logf("without: %d bytes; with: %d from search and %d from execute", total, len(with.text(0)), len(with.text(1)))
	want(t, with.text(1), `{"damaged":320,"cents":1088000}`)
	want(t, string(page), fmt.Sprintf("| %d | %s |", len(direct), humanize.Comma(int64(total))), fmt.Sprintf("| 1 | %d |", len(with.text(1))))
	if searched := len(with.text(0)); searched > 10_000 {
		t.Errorf("search returned %d bytes", searched)
	}
}
