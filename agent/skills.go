package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/skill"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	skillsFolder  = sandbox.Workspace + "/" + scratch + "/skills"
	maxNamedFiles = 50
)

// Skills returns the tool load_skill, and instructions that list the skills in fsys: the
// folders that have a SKILL.md with a name and a description in its front matter.
//
// They are read now, and each is put in a sandbox when a model loads it. There may be 200,
// with 64 MiB in all. A link that leaves a skill's folder is an error.
func Skills(fsys fs.FS) (Capability, error) {
	if fsys == nil {
		return Capability{}, errors.New("skills: there is no file system")
	}
	skills, err := skill.Read(fsys)
	if err != nil {
		return Capability{}, fmt.Errorf("skills: %w", err)
	}
	var list strings.Builder
	for _, s := range skills {
		fmt.Fprintf(&list, "\n- %s: %s", s.Name, s.Description)
	}
	return Capability{
		Name:         "skills",
		Instructions: "When a task fits one of these skills, first call load_skill, and follow what it says:" + list.String(),
		Tools: []Tool{builtin[string]("load_skill",
			"Returns a skill's instructions, and puts its scripts and other files in the sandbox.", skillSet(skills).load)},
	}, nil
}

type skillSet []skill.Skill

type skillInput struct {
	Name string `json:"skill_name"`
}

func (skills skillSet) load(ctx context.Context, sb *sandbox.Sandbox, in skillInput) (Output, error) {
	i := slices.IndexFunc(skills, func(s skill.Skill) bool { return strings.EqualFold(s.Name, strings.TrimSpace(in.Name)) })
	if i < 0 {
		var names []string
		for _, s := range skills {
			names = append(names, s.Name)
		}
		return Output{}, fmt.Errorf("there is no skill %.80q. The skills are: %s", in.Name, strings.Join(names, ", "))
	}
	s := skills[i]
	folder := skillsFolder + "/" + s.Name
	if err := sb.UploadArchive(ctx, bytes.NewReader(s.Archive), folder); err != nil {
		return Output{}, err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "The skill is in %s, and its paths start there.\n", folder)
	for _, name := range s.Files[:min(len(s.Files), maxNamedFiles)] {
		fmt.Fprintln(&text, "-", oneLine(name))
	}
	if more := len(s.Files) - maxNamedFiles; more > 0 {
		fmt.Fprintf(&text, "- and %d more files\n", more)
	}
	return Output{Text: text.String() + "\n" + s.Text}, nil
}
