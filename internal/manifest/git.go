package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A revision is what a git_repo's ref turned out to be.
type revision struct {
	commit      string
	branch, tag string // at most one
}

// repository fetches into a bare repository of its own, and reads the files from
// that. Nothing is checked out on the host, so no hook, filter or submodule can run,
// and no name from the repository touches the host's file system.
func (j *job) repository(ctx context.Context) error {
	address := j.entry.fields["repo"]
	protocol, host, err := gitTransport(address)
	switch web := protocol == "https" || protocol == "http"; {
	case err != nil:
		return err
	case protocol == "file" && !j.Access.Paths:
		return refusal("a repository on the host")
	case protocol == "ssh" && !j.Access.Credentials:
		return refusal("ssh, which uses the host's keys,")
	case protocol != "file" && !web && j.Access.Dial != nil:
		return refusal("a repository that is not reached by http or https")
	}
	credentials, err := j.credentials(ctx, &url.URL{Scheme: protocol, Host: host})
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(j.StagingDir, "paddock-git-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is private, and holds no credential
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	local := newGit(dir)
	remote, err := local.remote(protocol, host, credentials, j.Access.Credentials)
	if err != nil {
		return err
	}
	if j.Access.Dial != nil {
		proxy, err := startGitProxy(ctx, j.Access.Dial, cancel)
		if err != nil {
			return err
		}
		remote.through(proxy, address)
	}
	stop := j.watch(dir, cancel)
	rev, err := j.download(ctx, local, remote)
	if stop(); err == nil {
		j.report(func(p *Progress) { p.Bytes = 0 })
		err = j.checkout(ctx, local, rev)
	}
	if err != nil {
		return conceal(fmt.Errorf("%s: %w", address, cmp.Or(context.Cause(ctx), err)), credentials)
	}
	return nil
}

// watch reports the size of a download, and ends one that passes the limit.
func (j *job) watch(dir string, cancel context.CancelCauseFunc) (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(progressInterval):
			}
			var size int64
			_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
				if err == nil && !info.IsDir() { // git renames files meanwhile
					size += info.Size()
				}
				return nil
			})
			j.report(func(p *Progress) { p.Bytes = size })
			if size > j.Limits.Bytes {
				cancel(fmt.Errorf("%w: the download has over %d bytes", ErrLimit, j.Limits.Bytes))
			}
		}
	}()
	return func() { done <- struct{}{} }
}

func (j *job) download(ctx context.Context, local, remote *git) (rev revision, err error) {
	address, ref := j.entry.fields["repo"], cmp.Or(j.entry.fields["ref"], "HEAD")
	candidates := []string{"refs/heads/" + ref, "refs/tags/" + ref}
	if ref == "HEAD" || strings.HasPrefix(ref, "refs/") {
		candidates = []string{ref}
	}
	listing, err := remote.output(ctx, append([]string{"ls-remote", "--symref", "--", address, "HEAD"}, candidates...)...)
	if err != nil {
		return rev, err
	}
	ids, format := map[string]string{}, "sha1"
	for line := range strings.Lines(listing) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if target, ok := strings.CutPrefix(id, "ref: "); !ok {
			if ids[name] = id; len(id) == 64 {
				format = "sha256"
			}
		} else if name == ref && strings.HasPrefix(target, "refs/heads/") && validRef(target) {
			rev.branch = strings.TrimPrefix(target, "refs/heads/")
		}
	}
	if _, err = local.output(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+format); err != nil {
		return rev, err
	}
	fetch := func(depth int64, refspecs ...string) error {
		args := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc", "--update-shallow"}
		if depth > 0 {
			args = append(args, "--depth="+strconv.FormatInt(depth, 10))
		}
		_, err := remote.output(ctx, append(append(args, "--", address), refspecs...)...)
		return err
	}

	// A whole commit id means that commit, even if someone has named a branch after it.
	hexadecimal := len(ref) >= 4 && strings.Trim(strings.ToLower(ref), "0123456789abcdef") == ""
	whole := hexadecimal && (len(ref) == 40 || len(ref) == 64)
	name := ""
	for _, candidate := range candidates {
		if name == "" && ids[candidate] != "" && !whole {
			name = candidate
		}
	}
	missing := fmt.Errorf("there is no branch, tag or commit %q: %w", ref, fs.ErrNotExist)
	fetched := ref
	switch {
	case name != "":
		fetched = "refs/paddock/fetched"
		if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok {
			rev.branch = branch
		} else if tag, ok := strings.CutPrefix(name, "refs/tags/"); ok {
			rev.tag, fetched = tag, name
		}
		err = fetch(j.entry.depth, name+":"+fetched)
	case !hexadecimal && ref == "HEAD":
		err = errors.New("the repository is empty, or has no default branch")
	case !hexadecimal:
		err = missing
	case !whole || fetch(j.entry.depth, ref) != nil:
		// Servers do not expand short ids, and some serve no commit by its id.
		err = fetch(0, "refs/heads/*:refs/paddock/heads/*", "refs/tags/*:refs/paddock/tags/*")
	}
	if err != nil {
		return rev, err
	}
	if rev.commit, err = local.output(ctx, "rev-parse", "--verify", "--quiet", fetched+"^{commit}"); err != nil {
		return rev, missing
	}
	return rev, nil
}
