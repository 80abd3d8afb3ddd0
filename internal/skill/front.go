package skill

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/paddock-sandbox/paddock/internal/textfile"
)

const (
	maxText = 200 << 10
	// maxDescription is in characters. Every request to the model carries them all.
	maxDescription = 1024
)

var (
	frontMatter = regexp.MustCompile(`(?s)\A(\s*)---[ \t]*\n(.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|\z)`)
	validName   = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN ._-]{0,63}$`)
	// looseField is one with the lines that go on from it.
	looseField = regexp.MustCompile(`(?mi)^(name|description)[ \t]*:(.*(?:\n+[ \t].*)*)`)
)

// parse reads a SKILL.md. A skill without a name has that of its folder.
func parse(r io.Reader, folder string) (Skill, error) {
	data, err := textfile.Read(r, maxText)
	if err != nil {
		return Skill{}, err
	} else if !utf8.Valid(data) {
		return Skill{}, errors.New("it is not UTF-8 text")
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	parts := frontMatter.FindStringSubmatch(text)
	if parts == nil {
		return Skill{}, errors.New("it must start with a name and a description between two lines of ---")
	}
	// The blank lines make YAML's line numbers those of the file.
	front := strings.Repeat("\n", 1+strings.Count(parts[1], "\n")) + parts[2]
	f, err := readFields(front)
	if err != nil {
		return Skill{}, fmt.Errorf("its front matter: %w", err)
	}
	s := Skill{
		Name:        cmp.Or(strings.TrimSpace(f.Name), strings.TrimPrefix(folder, ".")),
		Description: strings.Join(strings.FieldsFunc(f.Description, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " "),
		Text:        strings.Trim(text[len(parts[0]):], "\n"),
	}
	switch {
	case s.Name == "":
		return s, errors.New("its front matter has no name")
	case !validName.MatchString(s.Name) || len(s.Name) > 255:
		return s, fmt.Errorf("%.80q cannot name a skill: use up to 64 letters, digits, spaces, '.', '_' and '-'", s.Name)
	case s.Description == "":
		return s, errors.New("its front matter has no description")
	case utf8.RuneCountInString(s.Description) > maxDescription:
		s.Description = string([]rune(s.Description)[:maxDescription]) + "…"
	}
	return s, nil
}

type fields struct{ Name, Description string }

// readFields also takes what people write and YAML refuses, such as a sentence with a colon in it.
func readFields(front string) (f fields, err error) {
	err = yaml.Unmarshal([]byte(front), &f)
	if _, wrong := errors.AsType[*yaml.TypeError](err); wrong || err == nil && f.Description != "" {
		return f, err
	}
	found := map[string]string{}
	for _, field := range looseField.FindAllStringSubmatch(front, -1) {
		key := strings.ToLower(field[1])
		if _, twice := found[key]; twice {
			return f, fmt.Errorf("it has a %s already", key)
		}
		var alone struct{ Value string }
		if yaml.Unmarshal([]byte("value: "+field[2]), &alone) != nil {
			alone.Value = field[2]
		}
		found[key] = alone.Value
	}
	if found["description"] == "" {
		return f, err
	}
	return fields{found["name"], found["description"]}, nil
}
