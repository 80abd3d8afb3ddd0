package codemode_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func connect(t *testing.T, config string) *codemode.MCPClient {
	t.Helper()
	client, err := codemode.ConnectMCP(t.Context(), []byte(config))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestMCPResultsAreData(t *testing.T) {
	client := connect(t, fmt.Sprintf(`{"mcpServers": {"my-store": {"command": %q}, "down": {"command": %q}}}`,
		testkit.Build(t, "internal/mcpclient/testserver"), filepath.Join(t.TempDir(), "absent")))
	wantParts(t, fmt.Sprint(client.Problems()), "down is not available")
	if !slices.ContainsFunc(client.Tools(), func(tool codemode.Tool) bool { return tool.Name == "my_store.list_orders" && tool.Idempotent }) {
		t.Error("a read-only tool must be idempotent")
	}
	api, runner := codemode.New(client.Tools()), newRunner(t)
	for source, want := range map[string]string{
		`return [await my_store.get_sum({a: 1, b: 2}), await my_store["get-sum"]({a: 1})]`:                                `[{"sum":3},{"sum":1}]`,
		`return (await my_store.list_orders()).map(o => o.id)`:                                                            `["A1","B2","C3"]`,
		`return await my_store.blocks({content: [{type: "text", text: "42"}]})`:                                           `"42"`,
		`try { await my_store.fail() } catch (e) { return String(e) }`:                                                    `"ToolError: out of stock"`,
		`return await my_store.echo(await my_store.echo({id: 18446744073709551615n}))`:                                    `{"id":18446744073709551615}`,
		`return await my_store.echo(await my_store.blocks({content: [{type: "text", text: '{"id":9007199254740993}'}]}))`: `{"id":9007199254740993}`,
	} {
		wantValue(t, run(t, runner, api, source), want)
	}
	reply := codemode.Render(run(t, runner, api, `return await my_store.blocks({content: [{type: "image", data: "AQID", mimeType: "image/png"}]})`), 0)
	if fmt.Sprint(reply.Images) != "[{image/png [1 2 3]}]" {
		t.Errorf("got %+v", reply)
	}
}

func TestReferenceServersTypeCheck(t *testing.T) {
	dir := t.TempDir()
	client := connect(t, fmt.Sprintf(`{"mcpServers": {"fs": {"command": %q, "args": [%q]}, "everything": {"command": %q}}}`,
		testkit.NodeTool(t, "mcp-server-filesystem"), dir, testkit.NodeTool(t, "mcp-server-everything")))
	api := codemode.New(client.Tools())
	if problems := append(client.Problems(), api.Problems()...); len(problems) > 0 {
		t.Fatal(problems)
	}
	program := fmt.Sprintf(`const path = %q;
		await fs.write_file({path, content: await everything.echo({message: "hello"})});
		const text: string = (await fs.read_text_file({path})).content;`, filepath.Join(dir, "a.txt"))
	wantValue(t, run(t, newRunner(t), api, program+"return text"), `"Echo: hello"`)
	typeCheck(t, api, program+"\n// @ts-expect-error\nawait fs.read_text_file({file: path});")
}

func TestUnreadableMCPConfig(t *testing.T) {
	if _, err := codemode.ConnectMCP(t.Context(), []byte(`{"mcpServers":`)); err == nil {
		t.Error("got no error")
	}
}
