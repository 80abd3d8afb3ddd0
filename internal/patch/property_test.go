//go:build unix

package patch

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, options ...T) T { return options[g.IntN(len(options))] }

// line returns lines that repeat, and that look like the syntax of a diff.
func (g generator) line() string {
	return pick(g, "", "x", "x", " x", "-- a/f", "++ b/f", "@@ -1 +1 @@", "- ", `\ No`, bom+"é", "\xff\r", "diff --git a b", fmt.Sprint("line ", g.IntN(99))) +
		pick(g, "\n", "\n", "\n", "\r\n")
}

func (g generator) edit(content string) string {
	if isBinary([]byte(content)) {
		at := g.IntN(len(content))
		return content[:at] + "\x00new" + content[at:]
	}
	lines := slices.Collect(strings.Lines(content))
	for range 1 + g.IntN(4) {
		at := g.IntN(len(lines) + 1)
		lines = slices.Delete(lines, at, min(at+g.IntN(3), len(lines)))
		for range g.IntN(3) {
			lines = slices.Insert(lines, at, g.line())
		}
	}
	return strings.TrimSuffix(strings.Join(lines, ""), pick(g, "", "", "\n"))
}

func (g generator) file() string {
	var b strings.Builder
	switch g.IntN(8) {
	case 0:
		return "link:" + pick(g, "f", "../out side", "/abs")
	case 1:
		b.WriteByte(0)
		for range g.IntN(3000) {
			b.WriteByte(byte(g.Uint32()))
		}
	case 2:
	default:
		for range g.IntN(40) {
			b.WriteString(g.line())
		}
	}
	return pick(g, "", "", "755:") + strings.TrimSuffix(b.String(), pick(g, "", "", "\n"))
}

// trees returns a tree and a later state of it.
func (g generator) trees() (before, after files) {
	before, after = files{}, files{}
	for i := range 40 {
		name := fmt.Sprint(pick(g, "", "a/", "b/c d/"), i, pick(g, "", " x", " b/y", "é", "\"q\\", "\t\n", "\xff", " "))
		old := g.file()
		before[name] = old
		edited := old
		if content, executable := strings.CutPrefix(old, "755:"); !strings.HasPrefix(old, "link:") {
			if edited = g.edit(content); executable != (g.IntN(5) == 0) {
				edited = "755:" + edited
			}
		}
		switch g.IntN(10) {
		case 0: // deleted
		case 1:
			delete(before, name)
			after[name] = old
		case 2:
			after[name+".moved"] = pick(g, old, edited)
		case 3:
			after[name], after[name+".copy"] = edited, old
		case 4:
			after[name] = g.file()
		case 5: // a file becomes a folder, or the reverse
			if after[name+"/in"] = g.file(); g.IntN(2) == 0 {
				before[name+"/in"], after[name] = after[name+"/in"], old
				delete(before, name)
				delete(after, name+"/in")
			}
		default:
			after[name] = edited
		}
	}
	return before, after
}

func eachSeed(t *testing.T, seeds uint64, test func(t *testing.T, g generator)) {
	t.Parallel()
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, generator{rand.New(rand.NewPCG(seed, 7))}) })
	}
}

// history commits each tree in turn, and returns a way to run git on them.
func history(t *testing.T, trees ...files) func(args ...string) string {
	repo := t.TempDir()
	run(t, repo, "", "git", "init", "-q", "--bare", "--template=")
	for _, tree := range trees {
		dir := newFolder(t, tree).dir
		run(t, dir, "", "git", "--git-dir", repo, "--work-tree", dir, "add", "-A")
		run(t, dir, "", "git", "--git-dir", repo, "--work-tree", dir, "commit", "-q", "--allow-empty", "-m", "Change\n\n- a bullet")
	}
	return func(args ...string) string { return run(t, repo, "", append([]string{"git"}, args...)...) }
}

func TestAppliesWhatGitWrites(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, g generator) {
		before, after := g.trees()
		git := history(t, before, after, before, after)
		for _, args := range [][]string{
			{"diff", "--binary", "--no-renames", "HEAD^", "HEAD"},
			{"diff", "--binary", "-C", "-U0", "HEAD^", "HEAD"},
			{"-c", "core.quotePath=false", "diff", "--binary", "--no-prefix", "-U1", "HEAD^", "HEAD"},
			{"format-patch", "--stdout", "-C", "-3"},
		} {
			roundTrip(t, before, git(args...), after)
		}
	})
}

func TestAppliesWhatDiffWrites(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, g generator) {
		before, after, both := files{}, files{}, files{}
		for i := range 20 {
			name := fmt.Sprint("d/", i, pick(g, "", " x", "é"))
			old := "first\n" + g.edit(g.edit("")) + "last\n"
			if i != 0 {
				before[name], both["old/"+name] = old, old
			}
			if i != 1 {
				after[name] = "first\n" + g.edit(old[len("first\n"):])
				both["new/"+name] = after[name]
			}
		}
		roundTrip(t, before, run(t, newFolder(t, both).dir, "", "diff", "-ruN", "old", "new"), after)
	})
}

func diffOf(t testing.TB, before, after files) string {
	both := maps.Clone(before)
	maps.Copy(both, after)
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(both)) {
		var sides [2]*File
		for i, tree := range []files{before, after} {
			if content, ok := tree[name]; ok {
				sides[i] = fileOf(content)
			}
		}
		must(t, WriteDiff(&out, name, sides[0], sides[1]))
	}
	return out.String()
}

func TestGitAppliesWhatWeWrite(t *testing.T) {
	eachSeed(t, 25, func(t *testing.T, g generator) {
		before, after := g.trees()
		diff := diffOf(t, before, after)
		f := newFolder(t, before)
		run(t, f.dir, diff, "git", "apply")
		sameFiles(t, f.list(t, false), after, diff)
		roundTrip(t, before, diff, after)
	})
}

func TestDiffOfManyEdits(t *testing.T) {
	var old, sparse, unrelated strings.Builder
	for i := range 20000 {
		fmt.Fprintln(&old, "line", i)
		fmt.Fprintln(&unrelated, "line", i*7919%20011)
		if i%40 == 0 {
			fmt.Fprintln(&sparse, "changed", i)
		} else {
			fmt.Fprintln(&sparse, "line", i)
		}
	}
	before := files{"sparse": old.String(), "unrelated": old.String(), "same": "s"}
	after := files{"sparse": sparse.String(), "unrelated": unrelated.String(), "same": "600:s"}
	if removed := strings.Count(diffOf(t, files{"f": old.String()}, files{"f": sparse.String()}), "\n-line"); removed != 500 {
		t.Errorf("the diff of 500 changed lines removes %d", removed)
	}
	f := newFolder(t, before)
	run(t, f.dir, diffOf(t, before, after), "git", "apply")
	after["same"] = "s"
	sameFiles(t, f.list(t, false), after, "git apply")
}

// A V4A patch made from a diff, without its line numbers, is applied rightly or called ambiguous.
func TestV4ANeverGuesses(t *testing.T) {
	applied := 0
	const rounds = 400
	for seed := range uint64(rounds) {
		g := generator{rand.New(rand.NewPCG(seed, 9))}
		var old, next strings.Builder
		for range 5 + g.IntN(60) {
			line := pick(g, "a\n", "b\n", "\n")
			switch old.WriteString(line); g.IntN(15) {
			case 0:
			case 1:
				next.WriteString("new\n" + line)
			default:
				next.WriteString(line)
			}
		}
		var hunks strings.Builder
		for _, line := range slices.Collect(strings.Lines(diffOf(t, files{"f": old.String()}, files{"f": next.String() + "end\n"})))[4:] {
			if line[0] == '@' {
				line = "@@\n"
			}
			hunks.WriteString(line)
		}
		ends := strings.NewReplacer("\n", pick(g, "\n", "\r\n"))
		f := newFolder(t, files{"f": ends.Replace(old.String())})
		if _, err := f.apply(t.Context(), update(hunks.String())); !errors.Is(err, ErrAmbiguous) {
			must(t, err)
			sameFiles(t, f.list(t, true), files{"f": ends.Replace(next.String() + "end\n")}, old.String()+hunks.String())
			applied++
		}
	}
	if applied < rounds/2 {
		t.Errorf("only %d of %d patches applied", applied, rounds)
	}
}

// Any patch either fails and changes nothing, or can be undone, and none reaches outside.
func FuzzApply(f *testing.F) {
	for _, c := range edits {
		f.Add(c.before, c.patch)
	}
	f.Add("a\n", busyPatch)
	f.Add("\x00a", diffOf(f, files{"f": "\x00a", "up": "link:.."}, files{"f": "755:\x00b", "é": "link:f"}))
	f.Add("a\n", "diff --git a/f b/g\nrename from f\nrename to \"g\\303\"\n")
	f.Fuzz(func(t *testing.T, content, patch string) {
		dir := newFolder(t, files{"up": "link:..", "d/e/x": "x\n", "gone": "", "moved": ""})
		must(t, os.WriteFile(dir.at("f"), []byte(content), 0o644))
		before := dir.list(t, true)
		if _, err := dir.apply(t.Context(), patch); err == nil {
			must(t, dir.undo(t.Context(), 0))
		}
		sameFiles(t, dir.list(t, true), before, patch)
		if outside, _ := os.ReadDir(dir.at("..")); len(outside) != 1 {
			t.Fatal("the patch reached outside")
		}
	})
}

func FuzzDelta(f *testing.F) {
	f.Add([]byte("abcdef"), []byte("\x06\x05\x91\x01\x03\x02xy"))
	f.Fuzz(func(t *testing.T, old, delta []byte) {
		if out, err := applyDelta(old, delta); len(out) > MaxFileBytes || err != nil && !errors.Is(err, ErrSyntax) && !errors.Is(err, ErrLimit) {
			t.Fatalf("got %d bytes and %v", len(out), err)
		}
	})
}
