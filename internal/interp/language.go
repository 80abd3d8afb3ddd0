package interp

import (
	"embed"
	"io/fs"
	"path"
	"strings"
)

// A Language names a kind of interpreter.
type Language string

// The languages.
const (
	Python     Language = "python"
	JavaScript Language = "javascript"
	SQL        Language = "sql"
)

//go:embed python/*.py node/*.cjs
var kernels embed.FS

// A spec says how to start a language's kernel: argv runs a small loader, which
// reads the modules in folder from the first line of its input.
type spec struct {
	needs  string
	folder string
	argv   []string
}

var specs = map[Language]spec{
	Python: {"python3, 3.8 or later,", "python", []string{"python3", "-c", source("python/boot.py"), "paddock_python"}},
	SQL:    {"python3, 3.8 or later, to drive DuckDB or SQLite,", "python", []string{"python3", "-c", source("python/boot.py"), "paddock_sql"}},
	// Node cannot duplicate a descriptor, so the shell moves the protocol out of the
	// cells' way. The first flag gives access to Node's own parser. Without the second,
	// Node aborts when a callback is interrupted.
	JavaScript: {"sh and node, 18 or later,", "node", []string{
		"sh", "-c", `exec node "$@" 3<&0 4>&1 5>&2 </dev/null`, "sh",
		"--expose-internals", "--no-force-async-hooks-checks", "-e", source("node/boot.cjs"),
	}},
}

func source(name string) string {
	data, err := kernels.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// modules returns the kernel's source by module name.
func (s spec) modules() map[string]string {
	modules := map[string]string{}
	names, _ := fs.Glob(kernels, s.folder+"/*") // the pattern is valid
	for _, name := range names {
		modules[strings.TrimSuffix(path.Base(name), path.Ext(name))] = source(name)
	}
	return modules
}
