package mcpclient

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestParseConfig(t *testing.T) {
	for text, want := range map[string]Config{
		`{"mcpServers": {}}`: {},
		"\ufeff{\"servers\": {\"a\": {\"url\": \"u\"}}}\r\n": {"a": {URL: "u"}},
		"\ufeff# one\r\nmcpServers:\r\n  a:\r\n    command: npx # two\r\n    args: [--port, 080]\r\n    env: {B: true, V: 1.10, Z: ~}\r\n  b: {disabled: true}\r\n": {
			"a": {Command: "npx", Args: []string{"--port", "080"}, Env: map[string]string{"B": "true", "V": "1.10"}},
		},
		`{"theme": 1, "mcpServers": {"a": {"command": "npx", "args": ["-y", "x"], "cwd": "d", "autoApprove": [], "URL": 1}}}`: {
			"a": {Command: "npx", Args: []string{"-y", "x"}, Cwd: "d"},
		},
		"// one\r\n{\"servers\": { /* \"two\" */\r\n\"a\": {\"type\": \"stdio\", \"command\": \"a\\\"//,]\", \"args\": [\"/*\", /**/ ],},\r\n}, \"inputs\": [],} // end": {
			"a": {Command: `a"//,]`, Args: []string{"/*"}},
		},
		`{"servers": {"a": {"command": "c", "env": {"S": "s", "N": 80, "B": true, "Z": null}}}}`: {
			"a": {Command: "c", Env: map[string]string{"S": "s", "N": "80", "B": "true"}},
		},
		`{"mcpServers": {"a": {"type": "http", "url": "${U}", "headers": {"K": "v"}}, "b": {"type": "streamable-http", "url": "u"}},
		  "servers": {"c": {"type": "streamableHttp", "url": "u", "disabled": false}, "d": {"type": "sse", "disabled": true}}}`: {
			"a": {URL: "${U}", Headers: map[string]string{"K": "v"}}, "b": {URL: "u"}, "c": {URL: "u"},
		},
	} {
		if got, err := ParseConfig([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot %+v, %v", text, got, err)
		}
	}
}

func TestParseConfigErrors(t *testing.T) {
	one := func(server string) string { return `{"mcpServers": {"a": ` + server + `}}` }
	var many strings.Builder
	for i := range MaxServers {
		fmt.Fprintf(&many, `"s%d": {"command": "c"},`, i)
	}
	_, err := ParseConfig([]byte(`{"servers": {` + many.String() + `}}`))
	check(t, err)
	for text, want := range map[string]string{
		``:                           "line 1, column 1: the JSON ends too early",
		`{"a": "hush\`:               "line 1, column 13: the JSON ends too early",
		"{\r\n /* é */ \"a\": hush}": "line 2, column 15: invalid JSON",
		`{"a": "C:\hush"}`:           "write a backslash as",
		"servers:\n  a: {url: u}\n  a: {url: hush}": "line 3, column 3",
		"servers:\n  a: [hush":                      "not valid YAML",
		`{,}`:                                       "line 1, column 2",
		`{} /* hush`:                                "column 4: the comment is never closed",
		`[]`:                                        `"mcpServers"`,
		`{"servers": []}`:                           `"servers" must be an object`,
		`{"servers": {` + many.String() + `"z": {}}}`:   "more than 100 servers",
		one(`{"url": "u"}, "a": {"url": "u"}`):          `server "a" is defined twice`,
		one(`"hush"`):                                   `server "a": expected an object`,
		one(`{}`):                                       `server "a": either "command" or "url"`,
		one(`{"command": "c", "url": "hush"}`):          "not both",
		one(`{"type": "sse", "url": "hush"}`):           "streamable HTTP",
		one(`{"type": "ws", "url": "hush"}`):            `"type" must be`,
		one(`{"type": "stdio", "url": "hush"}`):         `needs "command"`,
		one(`{"type": "http", "command": "c"}`):         `needs "url"`,
		one(`{"command": "c", "args": "hush"}`):         `server "a": "args" must be an array`,
		one(`{"command": "c", "env": {"K": ["hush"]}}`): `"env" must be an object of strings`,
		one(`{"url": "u", "headers": "hush"}`):          `"headers" must be`,
	} {
		_, err := ParseConfig([]byte(text))
		wantError(t, err, want)
	}
}

func TestExpand(t *testing.T) {
	t.Setenv("MCP_SET", "${MCP_EMPTY}")
	t.Setenv("MCP_EMPTY", "")
	for in, want := range map[string]string{
		"a${MCP_SET}b${env:MCP_SET}":                   "a${MCP_EMPTY}b${MCP_EMPTY}",
		"${MCP_EMPTY}|${MCP_EMPTY:-d}|${MCP_UNSET:-}|": "|d||",
		"${env:MCP_UNSET:-a:b} ${MCP_SET:-d}":          "a:b ${MCP_EMPTY}",
		"$MCP_SET ${1} ${x%y} ${":                      "$MCP_SET ${1} ${x%y} ${",
	} {
		fill := func(s string) ServerConfig {
			return ServerConfig{s, []string{s}, map[string]string{"K": s}, s, s, map[string]string{"K": s}}
		}
		config := fill(in)
		if got, err := config.expand(); err != nil || !reflect.DeepEqual(got, fill(want)) || !reflect.DeepEqual(config, fill(in)) {
			t.Errorf("%s: got %+v, %v, and left %+v", in, got, err, config)
		}
	}
	_, err := ServerConfig{Headers: map[string]string{"Key": "hush ${MCP_UNSET}"}}.expand()
	wantError(t, err, "headers.Key", "MCP_UNSET is not set")
	_, err = ServerConfig{Args: []string{"${input:api-key}"}}.expand()
	wantError(t, err, "args[0]", "${input:api-key} is not supported")
}

// Stored continuations hold these hashes: they must never change.
func TestIdentity(t *testing.T) {
	t.Setenv("MCP_SET", "srv")
	rotating := map[string]string{"K": "${MCP_UNSET}"}
	for _, c := range []struct {
		config ServerConfig
		want   string
	}{
		{ServerConfig{Command: "npx", Args: []string{"-y", "srv"}, Cwd: "/d"}, "36ff11116af34721"},
		{ServerConfig{Command: "npx", Args: []string{"-y", "${MCP_SET}"}, Cwd: "/d", Env: rotating}, "36ff11116af34721"},
		{ServerConfig{Command: "npx", Args: []string{"-ysrv"}, Cwd: "/d"}, "a31fda9dcf9ed608"},
		{ServerConfig{URL: "https://srv.example/mcp"}, "1baac91c2989e62d"},
		{ServerConfig{URL: "https://${MCP_SET}.example/mcp", Headers: rotating}, "1baac91c2989e62d"},
	} {
		if got := c.config.Identity(); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.config, got, c.want)
		}
	}
}
