package mcpclient

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/document"
	"github.com/paddock-sandbox/paddock/internal/textfile"
)

// Config holds the servers of a file by name.
type Config map[string]ServerConfig

// ServerConfig says how to reach a server: by Command or by URL, never both.
// Its strings may refer to the environment as ${VAR}, ${env:VAR} or
// ${VAR:-default}, which is looked up for each connection.
type ServerConfig struct {
	Command string
	Args    []string
	Env     map[string]string
	Cwd     string

	URL     string
	Headers map[string]string
}

// maxConfig bounds the text of a configuration.
const maxConfig = 16 << 20

// ParseConfig reads the "mcpServers" or "servers" of a file in YAML, or in JSON
// that may have comments and trailing commas. Disabled servers are left out
// unchecked, and unknown keys are ignored. Errors never quote a value.
func ParseConfig(data []byte) (Config, error) {
	data, err := configJSON(data)
	if err != nil {
		return nil, err
	}
	top, _ := members(data) // what is no object lacks the key
	config, seen, found := Config{}, map[string]bool{}, false
	for _, section := range top {
		if section.key != "mcpServers" && section.key != "servers" {
			continue
		}
		found = true
		servers, ok := members(section.value)
		if !ok {
			return nil, fmt.Errorf("%q must be an object of servers by name", section.key)
		}
		for _, entry := range servers {
			if seen[entry.key] {
				return nil, fmt.Errorf("server %q is defined twice", entry.key)
			}
			if seen[entry.key] = true; len(seen) > MaxServers {
				return nil, fmt.Errorf("there are more than %d servers", MaxServers)
			}
			server, enabled, err := parseServer(entry.value)
			if err != nil {
				return nil, fmt.Errorf("server %q: %w", entry.key, err)
			}
			if enabled {
				config[entry.key] = server
			}
		}
	}
	if !found {
		return nil, errors.New(`expected an object with the key "mcpServers" (or "servers")`)
	}
	return config, nil
}

// configJSON returns either kind of file as standard JSON.
func configJSON(data []byte) ([]byte, error) {
	data, err := textfile.Read(bytes.NewReader(data), maxConfig)
	if err != nil {
		return nil, err
	}
	if text := bytes.TrimSpace(data); len(text) == 0 || bytes.ContainsAny(text[:1], "{[/") {
		return standardJSON(data)
	}
	root, err := document.Parse(data, maxConfig)
	if err != nil {
		return nil, err
	}
	return json.Marshal(plain(root))
}

// plain turns numbers into their text, since YAML leaves the quotes off a port in "args".
func plain(n *document.Node) any {
	switch n.Kind { // which rules out the errors below
	case document.Null:
		return nil
	case document.Bool:
		b, _ := n.Bool()
		return b
	case document.List:
		list, _ := document.Each(n, func(item *document.Node) (any, error) { return plain(item), nil })
		return list
	case document.Object:
		members, _ := n.Members()
		object := map[string]any{}
		for _, m := range members {
			object[m.Key] = plain(m)
		}
		return object
	}
	text, _ := n.Scalar()
	return text
}

func parseServer(data json.RawMessage) (s ServerConfig, enabled bool, err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil {
		return s, false, errors.New(`expected an object with "command" or "url"`)
	}
	read := func(key, want string, dst any) {
		if raw, ok := fields[key]; ok && err == nil && json.Unmarshal(raw, dst) != nil {
			err = fmt.Errorf("%q must be %s", key, want)
		}
	}
	var (
		disabled bool
		kind     string
	)
	if read("disabled", "true or false", &disabled); disabled {
		return s, false, nil
	}
	read("type", "a string", &kind)
	read("command", "a string", &s.Command)
	read("args", "an array of strings", &s.Args)
	read("env", "an object of strings", (*settings)(&s.Env))
	read("cwd", "a string", &s.Cwd)
	read("url", "a string", &s.URL)
	read("headers", "an object of strings", (*settings)(&s.Headers))
	if err == nil {
		err = s.check(kind)
	}
	return s, true, err
}

// check tests s against the "type" that the file gave it, if any.
func (s ServerConfig) check(kind string) error {
	switch {
	case kind == "sse":
		return errors.New(`"type" is "sse", the old HTTP+SSE transport, which is not supported: use the server's streamable HTTP address (often /mcp) with the type "http"`)
	case s.Command != "" && s.URL != "":
		return errors.New(`give either "command" or "url", not both`)
	case s.Command == "" && s.URL == "":
		return errors.New(`either "command" or "url" is needed`)
	}
	switch kind {
	case "":
	case "stdio":
		if s.Command == "" {
			return errors.New(`"type" is "stdio", which needs "command" instead of "url"`)
		}
	case "http", "streamable-http", "streamableHttp":
		if s.URL == "" {
			return fmt.Errorf(`"type" is %q, which needs "url" instead of "command"`, kind)
		}
	default:
		return errors.New(`"type" must be "stdio" or "http"`)
	}
	return nil
}

// settings reads an object of strings. Like other clients, it takes a number or
// a boolean for its text, and null for no entry.
type settings map[string]string

func (s *settings) UnmarshalJSON(data []byte) error {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(data, &entries); err != nil {
		return err
	}
	*s = settings{}
	for key, raw := range entries {
		text := string(raw)
		if text == "null" {
			continue
		}
		if strings.ContainsAny(text[:1], `"[{`) {
			if err := json.Unmarshal(raw, &text); err != nil {
				return err
			}
		}
		(*s)[key] = text
	}
	return nil
}
