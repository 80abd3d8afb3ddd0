package console

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	esbuild "github.com/evanw/esbuild/pkg/api"
)

//go:embed web
var sources embed.FS

type file struct {
	data           []byte
	mediaType, tag string
}

var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// build returns the files that are served, by name.
func build(from fs.FS) (map[string]file, error) {
	result := esbuild.Build(esbuild.BuildOptions{
		EntryPointsAdvanced: []esbuild.EntryPoint{
			{InputPath: "web/main.ts", OutputPath: "console"},
			{InputPath: "web/styles/main.css", OutputPath: "console"},
		},
		Bundle: true, Format: esbuild.FormatESModule, Target: esbuild.ES2023,
		Outdir:  "console", // Nothing is written.
		Plugins: []esbuild.Plugin{reader(from)},
	})
	if len(result.Errors) > 0 {
		return nil, fmt.Errorf("build the console: %s", esbuild.FormatMessages(result.Errors, esbuild.FormatMessagesOptions{})[0])
	}
	built := map[string]file{}
	add := func(name string, data []byte) {
		built[name] = file{data, mediaTypes[path.Ext(name)], fmt.Sprintf(`"%x"`, sha256.Sum256(data))}
	}
	for _, out := range result.OutputFiles {
		add(filepath.Base(out.Path), out.Contents)
	}
	for _, name := range []string{"index.html", "icon.svg"} {
		data, err := fs.ReadFile(from, "web/"+name)
		if err != nil {
			return nil, err
		}
		add(name, data)
	}
	return built, nil
}

// reader gives esbuild every import from one file system, so that none comes from the disk.
func reader(from fs.FS) esbuild.Plugin {
	loaders := map[string]esbuild.Loader{".ts": esbuild.LoaderTS, ".css": esbuild.LoaderCSS}
	return esbuild.Plugin{Name: "console", Setup: func(b esbuild.PluginBuild) {
		b.OnResolve(esbuild.OnResolveOptions{Filter: "."}, func(a esbuild.OnResolveArgs) (esbuild.OnResolveResult, error) {
			return esbuild.OnResolveResult{Path: path.Join(path.Dir(a.Importer), a.Path), Namespace: "console"}, nil
		})
		b.OnLoad(esbuild.OnLoadOptions{Filter: "."}, func(a esbuild.OnLoadArgs) (esbuild.OnLoadResult, error) {
			data, err := fs.ReadFile(from, a.Path)
			text := string(data)
			return esbuild.OnLoadResult{Contents: &text, Loader: loaders[path.Ext(a.Path)]}, err
		})
	}}
}
