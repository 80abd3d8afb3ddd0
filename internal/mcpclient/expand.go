package mcpclient

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
)

// Identity is a short hash of what the server is: its expanded command,
// arguments, folder and URL. Env and Headers, whose values rotate, do not count.
// A reference that cannot be expanded counts as written.
//
// Continuations store it, so it must never change for a given server.
func (s ServerConfig) Identity() string {
	s, _ = s.expand() // connecting reports the error
	var text []byte
	for _, part := range append([]string{s.URL, s.Cwd, s.Command}, s.Args...) {
		text = fmt.Appendf(text, "%d:%s", len(part), part)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// reference matches VS Code's ${input:id} too, so that it is not sent as a secret.
var reference = regexp.MustCompile(`\$\{(?:(?:env:)?([A-Za-z_]\w*)(:-[^}]*)?|input:[\w.-]+)\}`)

// expand returns a copy of s with all the references replaced that can be, and
// an error for the first that cannot.
func (s ServerConfig) expand() (_ ServerConfig, err error) {
	text := func(field, in string) string {
		return reference.ReplaceAllStringFunc(in, func(ref string) string {
			match := reference.FindStringSubmatch(ref)
			name, fallback := match[1], match[2]
			value, set := os.LookupEnv(name)
			switch {
			case name == "":
				err = cmp.Or(err, fmt.Errorf("%s: %s is not supported: use an environment variable, as in ${NAME}", field, ref))
			case value == "" && fallback != "":
				return fallback[len(":-"):]
			case set:
				return value
			default:
				err = cmp.Or(err, fmt.Errorf("%s: the environment variable %s is not set", field, name))
			}
			return ref
		})
	}
	table := func(field string, in map[string]string) map[string]string {
		out := map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(in)) {
			out[key] = text(field+"."+key, in[key])
		}
		return out
	}
	s.Command, s.Cwd, s.URL = text("command", s.Command), text("cwd", s.Cwd), text("url", s.URL)
	s.Args = slices.Clone(s.Args)
	for i, arg := range s.Args {
		s.Args[i] = text(fmt.Sprintf("args[%d]", i), arg)
	}
	s.Env, s.Headers = table("env", s.Env), table("headers", s.Headers)
	return s, err
}

// Endpoint returns the expanded URL of an HTTP server, and otherwise nil.
func (s ServerConfig) Endpoint() *url.URL {
	s, _ = s.expand() // connecting reports the error
	if endpoint, err := url.Parse(s.URL); err == nil && endpoint.Host != "" {
		return endpoint
	}
	return nil
}
