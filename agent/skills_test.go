package agent_test

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func skillFile(front string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte("---\n" + front + "\n---\n\nDo it.\n")}
}

func skillLink(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
}

func TestSkillsAreLoadedWhenNeeded(t *testing.T) {
	t.Parallel()
	skills, err := agent.Skills(fstest.MapFS{
		"README.md":                 {Data: []byte("not a skill")},
		"office/pdf/SKILL.md":       skillFile("name: pdf\ndescription: Fills in forms."),
		"office/pdf/scripts/marked": {Data: []byte("echo marked"), Mode: 0o555},
		"office/pdf/scripts/hashed": {Data: []byte("#!/bin/sh\necho hashed"), Mode: 0o444},
		"office/pdf/notes.md":       {Data: []byte("notes\n")},
		"office/pdf/scripts/link":   skillLink("../notes.md"),
		"office/pdf/.git/config":    {Data: []byte("a token")},
		"unused/SKILL.md":           skillFile("description: Is not needed."),
	})
	if err != nil {
		t.Fatal(err)
	}
	u := newToolUser(t, sandbox.Config{}, skills)
	if text := u.kit.Instructions(); !strings.Contains(text, "\n- pdf: Fills in forms.\n- unused: Is not needed.") || strings.Contains(text, "Do it") || u.kit.Manifest() != nil {
		t.Errorf("got the manifest %v and %q", u.kit.Manifest(), text)
	}
	u.sh("git init -q")
	for _, name := range []string{"pdf", "PDF"} {
		u.gives("load_skill", toolArgs{"skill_name": name},
			"The skill is in /workspace/.paddock/skills/pdf, and its paths start there.\n- notes.md\n- scripts/hashed\n- scripts/link\n- scripts/marked\n\nDo it.")
	}
	got := u.sh("git status --porcelain; ls .paddock/skills; cd .paddock/skills/pdf; [ ! -e .git -a ! -x notes.md -a -f SKILL.md ] && scripts/marked && scripts/hashed && cat scripts/link")
	if got != "pdf\nmarked\nhashed\nnotes\n" {
		t.Errorf("got %q", got)
	}
	u.fails("load_skill", toolArgs{"skill_name": "../pdf"}, "The skills are: pdf, unused")
	u.sh("rm -r .paddock/skills; touch .paddock/skills")
	u.fails("load_skill", toolArgs{"skill_name": "pdf"}, ".paddock/skills")
}

func TestFrontMatterAsPeopleWriteIt(t *testing.T) {
	const plain = "---\nname: pdf\ndescription: Use when: é.\n---\nText\n---\nname: other\n---\n"
	utf16 := "\xff\xfe"
	for _, r := range plain {
		utf16 += string([]byte{byte(r), 0})
	}
	for _, text := range []string{
		plain, "\ufeff" + plain, "\n\n" + plain, utf16, strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"), strings.ReplaceAll(plain, "\n", "  \n"),
		"---\n# a comment\nname: 'pdf' # another\nlicense: MIT\nmetadata: {a: [1]}\ndescription: \"Use when: é.\"\n---",
		"---\ndescription: >-\n  Use when:\n  é.\n...\n",
		"---\nname: pdf\ndescription: |\n  Use when:\n\n  é.\n---\n",
		"---\nname: pdf\ndescription: Use when:\n  é.\n---\n",
		"---\nname: pdf\ndescription: Use\n  when: é.\n---\n",
		"---\nname: pdf\nargument-hint: [file] [page]\ndescription: Use when: é.\n---\n",
		"---\nname: pdf\ndescription: Use when: é.\x00\n---\n",
		"---\nName: pdf\nDescription: 'Use when: é.'\n---\n",
	} {
		c, err := agent.Skills(fstest.MapFS{"pdf/SKILL.md": {Data: []byte(text)}})
		if err != nil || !strings.HasSuffix(c.Instructions, ":\n- pdf: Use when: é.") {
			t.Errorf("%q: got %q, %v", text, c.Instructions, err)
		}
	}
	c, err := agent.Skills(fstest.MapFS{"skill.md": skillFile("name: 2024\ndescription: " + strings.Repeat("é", 2000))})
	if err != nil || !strings.HasSuffix(c.Instructions, "- 2024: "+strings.Repeat("é", 1024)+"…") {
		t.Errorf("got %.200q, %v", c.Instructions, err)
	}
}

func TestWrongSkills(t *testing.T) {
	good, many := skillFile("description: d"), fstest.MapFS{}
	for i := range 201 {
		many[fmt.Sprint(i, "/SKILL.md")] = good
	}
	for want, fsys := range map[string]fs.FS{
		"no file system":                    nil,
		"no folder has a SKILL.md":          fstest.MapFS{"a/README.md": good},
		"a/SKILL.md: it must start":         fstest.MapFS{"a/SKILL.md": {Data: []byte("# Title")}},
		"no description":                    fstest.MapFS{"a/SKILL.md": skillFile("name: a")},
		"no name":                           fstest.MapFS{"SKILL.md": good},
		"line 3":                            fstest.MapFS{"a/SKILL.md": skillFile("name: a\ndescription: [1]")},
		"already":                           fstest.MapFS{"a/SKILL.md": skillFile("name: a\ndescription: d\nname: b")},
		"not UTF-8":                         fstest.MapFS{"a/SKILL.md": skillFile("description: caf\xe9")},
		`"../x" cannot name`:                fstest.MapFS{"a/SKILL.md": skillFile("name: ../x\ndescription: d")},
		"a and b both have":                 fstest.MapFS{"a/SKILL.md": good, "b/SKILL.md": skillFile("name: A\ndescription: d")},
		"204800 bytes":                      fstest.MapFS{"a/SKILL.md": skillFile(strings.Repeat("#", 200<<10))},
		"more than 200 skills":              many,
		"64 MiB":                            fstest.MapFS{"a/SKILL.md": good, "a/big": {Data: make([]byte, 64<<20)}},
		"a/fifo is not a regular file":      fstest.MapFS{"a/SKILL.md": good, "a/fifo": {Mode: fs.ModeNamedPipe}},
		"a/b/up is a link that leaves":      fstest.MapFS{"a/SKILL.md": good, "a/b/up": skillLink("../../secret"), "secret": good},
		"a/SKILL.md is not a regular file,": fstest.MapFS{"a/SKILL.md": skillLink("../text"), "text": good},
	} {
		if _, err := agent.Skills(fsys); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSkillsFollowNoLinkOnTheHost(t *testing.T) {
	elsewhere := t.TempDir()
	if err := os.CopyFS(elsewhere, fstest.MapFS{"SKILL.md": skillFile("description: secret")}); err != nil {
		t.Fatal(err)
	}
	for link, want := range map[string]string{"a/out": "a/out is a link that leaves", "b": "b is a link to a skill"} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{"a/SKILL.md": skillFile("description: d"), link: skillLink(elsewhere)}); err != nil {
			t.Fatal(err)
		}
		if _, err := agent.Skills(os.DirFS(dir)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
