package toolbox

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/mcpclient"
)

// Labels by which a run remembers its servers. Continuations store them.
const (
	serverLabel  = "mcp-server " // the identity, a space and the name
	fileLabel    = "mcp-file "
	dirLabel     = "mcp-dir "
	usesLabel    = "mcp-uses "     // a global that the program names
	standInLabel = "mcp-stand-in " // a function to offer even while its server lists none
)

// Servers are those of an --mcp file.
type Servers struct {
	Config mcpclient.Config
	// File is the file's absolute path, and Dir the folder in which servers start.
	File, Dir string
}

// MayNeedLogin reports whether any server is reached over HTTP.
func (s Servers) MayNeedLogin() bool {
	for _, server := range s.Config {
		if server.URL != "" {
			return true
		}
	}
	return false
}

func (s Servers) identities() (identities []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Config)) {
		identities = append(identities, s.Config[name].Identity()+" "+name)
	}
	return identities
}

func (s Servers) labels() []string {
	if s.File == "" {
		return nil
	}
	labels := []string{fileLabel + s.File, dirLabel + s.Dir}
	for _, identity := range s.identities() {
		labels = append(labels, serverLabel+identity)
	}
	return labels
}

func labelled(labels []string, prefix string) (values []string) {
	for _, label := range labels {
		if v, ok := strings.CutPrefix(label, prefix); ok {
			values = append(values, v)
		}
	}
	return values
}

// FileOf returns the --mcp file of the run with these labels, if it had one.
func FileOf(labels []string) string {
	if files := labelled(labels, fileLabel); len(files) > 0 {
		return files[0]
	}
	return ""
}

// Adopt checks that s are the servers of a paused run, and has them start where they did.
func (s *Servers) Adopt(labels []string) error {
	then, now := labelled(labels, serverLabel), s.identities()
	for _, identity := range slices.Concat(then, now) {
		if !slices.Contains(then, identity) || !slices.Contains(now, identity) {
			_, name, _ := strings.Cut(identity, " ")
			return fmt.Errorf("the MCP server %q is not as it was when the run paused: it was added or removed, or has another command or URL", name)
		}
	}
	for _, dir := range labelled(labels, dirLabel) {
		if _, err := os.Stat(dir); err == nil {
			s.Dir = dir
		}
	}
	return nil
}
