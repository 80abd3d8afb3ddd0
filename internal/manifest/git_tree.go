package manifest

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// A gitObject is one row of a tree's listing.
type gitObject struct {
	mode, id, path string
}

// checkout adds the files of a commit, and .git unless the entry has a subpath.
func (j *job) checkout(ctx context.Context, g *git, rev revision) error {
	sub := j.entry.fields["subpath"]
	args := []string{"ls-tree", "-r", "-t", "-z", rev.commit}
	if sub != "" {
		args = append(args, "--", sub)
	}
	var list []gitObject
	names := 0
	err := g.run(ctx, nil, func(r *bufio.Reader) error {
		for {
			row, err := r.ReadSlice(0)
			if err == io.EOF {
				return nil
			} else if err != nil {
				return fmt.Errorf("a path in the repository is too long: %w", err)
			}
			about, path, _ := strings.Cut(string(row[:len(row)-1]), "\t")
			name, inside := strings.CutPrefix(path, sub+"/")
			if sub == "" {
				name, inside = path, true
			}
			// Git never commits such names, but a server can send them.
			if !fstree.ValidPath(path) || path == "." || slices.ContainsFunc(strings.Split(path, "/"), func(s string) bool { return strings.EqualFold(s, ".git") }) {
				return fmt.Errorf("the repository has the forbidden path %.200q", path)
			}
			if path == sub {
				name, inside = ".", true
			}
			if columns := strings.Fields(about); inside && len(columns) == 3 {
				list = append(list, gitObject{columns[0], columns[2], name})
			}
			// A few trees can name each other so often that the listing never ends.
			if names += len(row); int64(len(list)) > j.Limits.Files || int64(names) > (fstree.Limits{}).WithDefaults().NameBytes {
				return fmt.Errorf("%w: it has over %d entries, or too many long paths", ErrLimit, j.Limits.Files)
			}
		}
	}, args...)
	switch {
	case err != nil:
		return err
	case sub == "":
		list = append(list, gitObject{mode: "040000", path: "."})
	case len(list) == 0:
		return fmt.Errorf("the commit %.12s has no %q: %w", rev.commit, sub, fs.ErrNotExist)
	case list[0].mode == "120000" || list[0].mode == "160000":
		return fmt.Errorf("%q is a link or a submodule, not a file or a folder", sub)
	}
	if err := j.addGitObjects(ctx, g, list); err != nil || sub != "" {
		return err
	}
	return j.addGitDir(ctx, g, rev)
}

func (j *job) addGitObjects(ctx context.Context, g *git, list []gitObject) error {
	var wanted strings.Builder
	isFolder := func(o gitObject) bool { return o.mode == "040000" || o.mode == "160000" } // a submodule stays empty
	for _, o := range list {
		if !isFolder(o) {
			wanted.WriteString(o.id + "\n")
		}
	}
	return g.run(ctx, strings.NewReader(wanted.String()), func(r *bufio.Reader) error {
		for _, o := range list {
			var err error
			if isFolder(o) {
				err = j.addFolder(o.path, j.started)
			} else {
				err = j.addBlob(o, r)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, "cat-file", "--batch", "--buffer")
}

// addBlob reads one answer of cat-file: "ID blob SIZE", the content, and a newline.
func (j *job) addBlob(o gitObject, r *bufio.Reader) error {
	header, err := r.ReadString('\n')
	if err != nil {
		return err
	}
	size, err := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(header, o.id+" blob ")), 10, 64)
	if err != nil {
		return fmt.Errorf("the repository lacks the content of %.200q", o.path)
	}
	switch o.mode {
	case "120000":
		target := make([]byte, min(size, fstree.MaxPath+1))
		if _, err = io.ReadFull(r, target); err == nil {
			err = j.add(&item{Entry: fstree.Entry{Path: o.path, Kind: fstree.Symlink, Mode: 0o777, Target: string(target)}})
		}
	case "100755":
		err = j.addFile(&item{Entry: fstree.Entry{Path: o.path, Mode: 0o755, Size: size}}, r)
	default:
		err = j.addFile(&item{Entry: fstree.Entry{Path: o.path, Mode: 0o644, Size: size}}, r)
	}
	if err == nil {
		_, err = r.Discard(1)
	}
	return err
}

// addGitDir adds a .git like that of a clone. Only the objects and the index come
// from the host's git, so nothing of the host's configuration or credentials is in it.
func (j *job) addGitDir(ctx context.Context, g *git, rev revision) error {
	if _, err := g.output(ctx, "read-tree", rev.commit); err != nil {
		return err
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	config := "[core]\n\trepositoryformatversion = 0\n"
	if len(rev.commit) == 64 {
		config = "[extensions]\n\tobjectformat = sha256\n[core]\n\trepositoryformatversion = 1\n"
	}
	config += "\tfilemode = true\n\tbare = false\n\tlogallrefupdates = true\n" +
		"[remote \"origin\"]\n\turl = \"" + quote(j.entry.fields["repo"]) + "\"\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n"
	files := map[string]string{"HEAD": rev.commit + "\n"}
	if rev.branch != "" {
		files["HEAD"] = "ref: refs/heads/" + rev.branch + "\n"
		files["refs/heads/"+rev.branch], files["refs/remotes/origin/"+rev.branch] = rev.commit+"\n", rev.commit+"\n"
		config += fmt.Sprintf("[branch \"%s\"]\n\tremote = origin\n\tmerge = \"refs/heads/%[1]s\"\n", quote(rev.branch))
	}
	if rev.tag != "" {
		id, err := g.output(ctx, "rev-parse", "--verify", "refs/tags/"+rev.tag)
		if err != nil {
			return err
		}
		files["refs/tags/"+rev.tag] = id + "\n"
	}
	files["config"] = config
	var err error
	for _, name := range []string{".git", ".git/hooks", ".git/info", ".git/objects", ".git/refs"} {
		err = cmp.Or(err, j.addFolder(name, j.started))
	}
	for name, text := range files {
		err = cmp.Or(err, j.add(&item{Entry: fstree.Entry{Path: ".git/" + name, Kind: fstree.File, Mode: 0o644, Size: int64(len(text))}, inline: text}))
	}
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(g.dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || name != "index" && name != "shallow" && !strings.HasPrefix(name, "objects/") {
			return err
		}
		f, err := os.Open(filepath.Join(g.dir, name))
		if err != nil {
			return err
		}
		defer f.Close()
		return j.addFile(&item{Entry: fstree.Entry{Path: ".git/" + name, Mode: 0o644, Size: -1}, volatile: name != "shallow"}, f)
	})
}
