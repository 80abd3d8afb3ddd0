package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

const (
	parallelEntries  = 8
	parallelObjects  = 16 // over all buckets
	progressInterval = 100 * time.Millisecond
)

// ErrLimit is matched by the errors for too many files or bytes.
var ErrLimit = fstree.ErrLimit

// Limits bounds a fetch. A zero field takes its default.
type Limits struct {
	Files   int64         // files, folders and links; default 500,000
	Bytes   int64         // of all content; default 10 GiB
	Timeout time.Duration // default 30 minutes
}

// Options adjusts [Manifest.Fetch].
type Options struct {
	Access Access
	Limits Limits
	// Restored, if set, is the manifest of a snapshot that the tree will be put on.
	// The entries that it holds already are skipped, and so are the paths that
	// [Manifest.Withheld] lists.
	Restored *Manifest
	// StagingDir holds what is fetched. Empty means the system's temporary folder.
	StagingDir string
	// Hidden lists folders of the host that local_dir leaves out, such as Paddock's state.
	Hidden []string
	// Progress, if set, is called as entries come in, never twice at once. Inline
	// entries are not reported.
	Progress func(Progress)
}

// Progress says how much of an entry has been fetched.
type Progress struct {
	Entry        string
	Files, Bytes int64
	Done         bool
}

// An EntryError is the failure to fetch an entry.
type EntryError struct {
	Path, Type string
	Err        error
}

func (e *EntryError) Error() string { return fmt.Sprintf("entry %q (%s): %v", e.Path, e.Type, e.Err) }
func (e *EntryError) Unwrap() error { return e.Err }

// A fetch is one run of [Manifest.Fetch].
type fetch struct {
	Options
	staging   *staging
	downloads chan struct{} // a semaphore
	started   time.Time

	mu    sync.Mutex // also for the items of the jobs
	meter *fstree.Meter

	reporting sync.Mutex // for the progress of the jobs
}

// A job fetches one entry.
type job struct {
	*fetch
	entry    *entry
	items    []*item
	progress Progress
	reported time.Time
}

// Fetch gets all sources, in parallel, and checks that they make one tree. Errors about
// an entry are of type [*EntryError]. The caller closes the tree.
func (m *Manifest) Fetch(ctx context.Context, options Options) (*Tree, error) {
	limits := &options.Limits
	if limits.Files < 0 || limits.Bytes < 0 || limits.Timeout < 0 {
		return nil, errors.New("a limit on fetching is negative")
	}
	*limits = Limits{cmp.Or(limits.Files, 500_000), cmp.Or(limits.Bytes, 10<<30), cmp.Or(limits.Timeout, 30*time.Minute)}
	ctx, cancel := context.WithTimeoutCause(ctx, limits.Timeout, fmt.Errorf("fetching took longer than the limit of %v: %w", limits.Timeout, context.DeadlineExceeded))
	defer cancel()
	f := &fetch{
		Options: options, staging: &staging{dir: options.StagingDir}, downloads: make(chan struct{}, parallelObjects), started: time.Now(),
		meter: fstree.NewMeter(fstree.Limits{Entries: limits.Files, Bytes: limits.Bytes, FileSize: limits.Bytes}),
	}
	var jobs []*job
	for _, e := range m.sorted() {
		if m.needs(e, options.Restored) {
			jobs = append(jobs, &job{fetch: f, entry: e, progress: Progress{Entry: e.path}})
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelEntries)
	for _, j := range jobs {
		group.Go(func() error {
			err := groupCtx.Err()
			if err == nil {
				err = j.run(groupCtx)
			}
			if err != nil {
				return j.entry.failure(cmp.Or(context.Cause(ctx), err))
			}
			return nil
		})
	}
	tree := &Tree{staging: f.staging}
	err := group.Wait()
	if err == nil {
		tree.items, err = arrange(jobs)
	}
	if err != nil {
		tree.Close()
		return nil, err
	}
	return tree, nil
}

func (m *Manifest) needs(e *entry, restored *Manifest) bool {
	if restored == nil {
		return true
	}
	if m.isEphemeral(e.path) {
		return !e.withheld
	}
	had := restored.entries[e.path]
	if had == nil || restored.isEphemeral(e.path) {
		return true
	}
	a, b := had.canonical(false), e.canonical(false)
	delete(a, "description")
	delete(b, "description")
	return !maps.Equal(a, b)
}

func (e *entry) failure(err error) error { return &EntryError{e.path, e.kind, err} }

func (j *job) run(ctx context.Context) (err error) {
	e := j.entry
	switch {
	case e.withheld:
		return errors.New("its credentials or content were not stored: give the manifest again, or write credentials as ${secret:NAME}")
	case e.kind == "file":
		return j.add(&item{Entry: fstree.Entry{Path: ".", Kind: fstree.File, Mode: 0o644, Size: int64(len(e.content))}, inline: e.content})
	case e.kind == "dir", e.kind == "local_dir" && e.fields["src"] == "":
		return j.addFolder(".", time.Time{})
	}
	j.report(func(*Progress) {})
	switch {
	case e.kind == "git_repo":
		err = j.repository(ctx)
	case kinds[e.kind].provider != "":
		err = j.bucket(ctx)
	default:
		err = j.local(ctx)
	}
	if err == nil {
		j.report(func(p *Progress) { p.Done = true })
	}
	return err
}

// report changes the job's progress, and tells the caller now and then.
func (j *job) report(change func(*Progress)) {
	if j.Progress == nil {
		return
	}
	j.reporting.Lock()
	defer j.reporting.Unlock()
	if change(&j.progress); j.progress.Done || time.Since(j.reported) >= progressInterval {
		j.reported = time.Now()
		j.Progress(j.progress)
	}
}

// add takes an item whose path is relative to the entry, and counts it against the limits.
func (j *job) add(it *item) error {
	name := it.Path
	if !fstree.ValidPath(name) {
		return fmt.Errorf("%.200q is not a path inside the entry", name)
	}
	if it.Path, it.owner = fstree.Join(j.entry.path, name), j.entry; name == "." {
		if it.Path = j.entry.path; j.entry.hasMode {
			it.Mode = j.entry.mode
		}
	}
	if err := fits(it.Path); err != nil {
		return fmt.Errorf("%.200q: %w", name, err)
	}
	if it.Path == "." && it.Kind != fstree.Dir {
		return errors.New("it is a single file, which the workspace itself cannot be")
	}
	if err := it.Validate(); err != nil {
		return err
	}
	it.Mode &= 0o777
	it.ModTime = cmp.Or(it.ModTime, j.started.UnixNano())
	j.mu.Lock()
	defer j.mu.Unlock()
	j.items = append(j.items, it)
	return cmp.Or(j.meter.Entry(&it.Entry), j.meter.Content(it.Path, it.Size))
}

func (j *job) addFolder(name string, modified time.Time) error {
	return j.add(&item{Entry: fstree.Entry{Path: name, Kind: fstree.Dir, Mode: 0o755, ModTime: nanos(modified)}})
}

// addFile stages a file that add has yet to see. Size is what the source announced,
// and is counted at once; a negative one is counted as the content comes.
func (j *job) addFile(it *item, content io.Reader) (err error) {
	announced := it.Size
	it.Kind, it.Size = fstree.File, max(0, announced)
	if err := j.add(it); err != nil {
		return err
	}
	if announced >= 0 {
		content = io.LimitReader(content, announced)
	}
	it.staged, err = j.staging.store(content, func(n int64) (err error) {
		j.report(func(p *Progress) { p.Bytes += n })
		if announced < 0 {
			j.mu.Lock()
			defer j.mu.Unlock()
			err = j.meter.Content(it.Path, n)
		}
		return err
	})
	if it.Size = it.staged.size; err == nil && announced >= 0 && it.Size != announced {
		err = io.ErrUnexpectedEOF
	}
	j.report(func(p *Progress) { p.Files++ })
	return err
}

// credentials resolves the entry's identity and credential fields for a server.
func (j *job) credentials(ctx context.Context, server *url.URL) (map[string]string, error) {
	values := map[string]string{}
	for _, f := range kinds[j.entry.kind].fields {
		if text := j.entry.fields[f.name]; f.role >= identity && text != "" {
			var err error
			if values[f.name], err = j.Access.resolve(ctx, text, server); err != nil {
				return nil, fmt.Errorf("%s: %w", f.name, err)
			}
		}
	}
	return values, nil
}

// conceal hides credentials that a server or a library repeats in an error.
func conceal(err error, credentials map[string]string) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for name, value := range credentials {
		if name != "username" || credentials["token"] == "" {
			text = strings.ReplaceAll(text, value, "["+name+"]")
		}
	}
	if text == err.Error() {
		return err
	}
	return errors.New(text)
}

func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return fstree.Nanos(t)
}
