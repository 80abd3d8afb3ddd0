package sandbox

import (
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net"
	"path"
	"time"

	"github.com/paddock-sandbox/paddock/internal/manifest"
)

// Manifest says what a sandbox starts with: files, repositories, bucket objects,
// variables and setup commands. docs/manifests.md describes the format. It is
// immutable, and nil is an empty one.
type Manifest manifest.Manifest

func (m *Manifest) inner() *manifest.Manifest {
	if m == nil {
		return new(manifest.Manifest)
	}
	return (*manifest.Manifest)(m)
}

// LoadManifest reads a file of JSON or YAML. Its local paths are relative to its folder.
func LoadManifest(file string) (*Manifest, error) {
	m, err := manifest.Load(file)
	return (*Manifest)(m), err
}

// ParseManifest reads JSON or YAML. Local paths are relative to dir, and must be
// absolute if that is empty. An error gives its line and column.
func ParseManifest(data []byte, dir string) (*Manifest, error) {
	m, err := manifest.Parse(data, dir)
	return (*Manifest)(m), err
}

// NewManifest makes a manifest of the files and folders of files, which it reads now
// and puts under the workspace's folder dir, and of variables. Either may be nil.
// Files are 0644, or 0755 if executable. For other kinds of entry, give their JSON
// to [ParseManifest].
func NewManifest(dir string, files fs.FS, env map[string]string) (*Manifest, error) {
	entries, size := map[string]any{}, int64(0)
	add := func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		// Folders are left implied where they can be, so as not to conflict in a merge.
		delete(entries, path.Join(dir, path.Dir(name)))
		entry := map[string]string{"type": "dir"}
		if entries[path.Join(dir, name)] = entry; d.IsDir() {
			return nil
		}
		if size += info.Size(); !info.Mode().IsRegular() {
			return fmt.Errorf("%s is neither a regular file nor a folder", name)
		} else if size > manifest.MaxSize {
			return fmt.Errorf("the files have over %d MiB: use a local_dir entry", manifest.MaxSize>>20)
		}
		content, err := fs.ReadFile(files, name)
		if entry["type"], entry["content_base64"] = "file", base64.StdEncoding.EncodeToString(content); info.Mode()&0o100 != 0 {
			entry["permissions"] = "0755"
		}
		return err
	}
	if files != nil {
		if err := fs.WalkDir(files, ".", add); err != nil {
			return nil, err
		}
	}
	variables := map[string]string{}
	for name, value := range env {
		variables[name] = manifest.Literal(value)
	}
	m, err := manifest.FromValue(map[string]any{"entries": entries, "environment": map[string]any{"value": variables}}, "")
	return (*Manifest)(m), err
}

// MergeManifests joins manifests. A path or variable that two of them define
// differently is an error. Their setups run in order, each under its own policy.
func MergeManifests(manifests ...*Manifest) (*Manifest, error) {
	all := make([]*manifest.Manifest, len(manifests))
	for i, m := range manifests {
		all[i] = m.inner()
	}
	m, err := manifest.Merge(all...)
	return (*Manifest)(m), err
}

// MarshalJSON returns the form that is stored, which [ParseManifest] reads. It lacks
// credentials that were written out, and ephemeral content and values.
func (m *Manifest) MarshalJSON() ([]byte, error) { return m.inner().Canonical(), nil }

// String is the text of MarshalJSON, so that printing a manifest shows no credential.
func (m *Manifest) String() string { return string(m.inner().Canonical()) }

// FetchConfig governs how the host fetches a manifest's sources. The zero value gives
// a manifest no file, variable or credential of the host, but any network address.
// What it refuses matches [fs.ErrPermission].
type FetchConfig struct {
	// HostPaths allows local files, folders and repositories, and key files.
	HostPaths bool
	// HostCredentials lets entries that bring none use the host's: its cloud
	// credentials and instance identity, git configuration and ssh keys.
	HostCredentials bool
	// Env resolves ${env:NAME}. Pass [os.LookupEnv] for the host's environment.
	Env func(name string) (string, bool)
	// Secret resolves ${secret:NAME} in an entry, for use with the server at host. It
	// is called from several goroutines. Nil takes them from Config.Egress.Secrets,
	// within their Domains, and refuses those that need approval.
	Secret func(ctx context.Context, name, host string) (string, error)
	// Dial, if set, makes every connection to a repository or a bucket, and so can
	// refuse addresses. Repositories must then use http or https.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// MaxFiles, MaxBytes and Timeout bound the fetch as a whole. The defaults are
	// 500,000 files, folders and links, 10 GiB and 30 minutes.
	MaxFiles, MaxBytes int64
	Timeout            time.Duration

	// FreshSetup runs the setup even if its result is cached, and replaces that.
	FreshSetup bool
}
