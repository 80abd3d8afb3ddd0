package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	usualMatches, mostMatches = 100, 2_000
	maxShownMatch             = 400
	maxPattern, maxGlobs      = 8 << 10, 64
	searchTime                = 30 * time.Second
)

type grepInput struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression in Perl's syntax, for one line at a time."`
	Path       string `json:"path,omitempty" jsonschema:"A folder or a file. The default is /workspace."`
	Include    string `json:"include,omitempty" jsonschema:"Only files whose names fit this glob, such as *.go or *.{ts,tsx}."`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Limit      int    `json:"limit,omitempty" jsonschema:"How many lines. The default is 100."`
}

type grepValue struct {
	Matches []grepMatch `json:"matches"`
	Cut     bool        `json:"truncated,omitempty" jsonschema:"There are more."`
}

type grepMatch struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text" jsonschema:"The first 400 bytes of the line."`
}

// grepFiles searches inside the sandbox, whose limits then bound a costly pattern.
func grepFiles(ctx context.Context, sb *sandbox.Sandbox, in grepInput) (Output, error) {
	if in.Pattern == "" || len(in.Pattern) > maxPattern || strings.ContainsAny(in.Pattern, "\n\x00") {
		return Output{}, fmt.Errorf("pattern must be one line of 1 to %d bytes", maxPattern)
	}
	globs, err := expandGlob(in.Include)
	if err != nil {
		return Output{}, err
	}
	root := cmp.Or(in.Path, ".")
	info, err := sb.Stat(ctx, root)
	if err != nil {
		return Output{}, err
	}
	found := &grepOutput{folder: root, limit: bounded(in.Limit, usualMatches, 1, mostMatches), value: grepValue{Matches: []grepMatch{}}}
	// In C's locale a line that is not UTF-8 can still match.
	cmd := sandbox.Command{Dir: root, Env: map[string]string{"LC_ALL": "C"}, Stdout: found, Stderr: &found.complaint, Timeout: min(searchTime, sb.Limits().Timeout)}
	if utf8.RuneCountInString(in.Pattern) < len(in.Pattern) || strings.Contains(in.Pattern, `\p{`) {
		cmd.Env["LC_ALL"] = "C.UTF-8"
	}
	target := "."
	if info.Mode.IsRegular() {
		if found.folder, cmd.Dir, target, globs = ".", "", root, nil; root[0] != '/' {
			target = "./" + root // not an option, nor standard input
		}
	} else if !info.Mode.IsDir() {
		return Output{}, fmt.Errorf("%s is neither a folder nor a regular file", root)
	}

	cmd.Args = in.gnuGrep(target, globs)
	res, err := sb.Run(ctx, cmd)
	var note string
	if err == nil && res.ExitCode > 1 && len(found.value.Matches) == 0 && lacksOption.Match(found.complaint) {
		note, found.complaint = "[this sandbox's grep takes only POSIX extended expressions]\n", nil
		cmd.Args, found.plain = in.plainGrep(target, globs), true
		if res, err = sb.Run(ctx, cmd); err == nil && len(found.complaint) > 0 {
			res.ExitCode = 2 // find does not pass it on
		}
	}
	if _, missing := errors.AsType[*sandbox.ProgramError](err); missing {
		return Output{}, fmt.Errorf("this sandbox lacks a program for searching: %w", err)
	} else if errors.Is(err, errEnoughMatches) {
		err, note = nil, note+"[there are more matches: narrow the search, or raise limit]\n"
	} else if complaint := strings.TrimSpace(string(found.complaint)); err == nil && res.ExitCode > 1 {
		if len(found.value.Matches) == 0 {
			return Output{Text: note}, errors.New(cmp.Or(complaint, fmt.Sprintf("grep exited with code %d", res.ExitCode)))
		}
		note += "[not all was searched: " + complaint + "]\n"
	} else if err == nil && len(found.value.Matches) == 0 {
		note = "No matches.\n" + note
	}
	return Output{Text: found.text() + note, Value: found.value}, err
}

// lacksOption is how BusyBox's grep, or one built without PCRE, refuses gnuGrep.
var lacksOption = regexp.MustCompile(`(?i)(unrecognized|invalid|unknown|illegal) option|not supported in a|not compiled into`)

func (in grepInput) flags() string {
	if in.IgnoreCase {
		return "-Hni"
	}
	return "-Hn"
}

func (in grepInput) gnuGrep(target string, globs []string) []string {
	args := []string{"grep", "-rIPZ", in.flags(), "--devices=skip", "--line-buffered"}
	for _, name := range unsearched {
		args = append(args, "--exclude-dir="+name)
	}
	for _, glob := range globs {
		args = append(args, "--include="+glob)
	}
	return append(args, "-e", in.Pattern, "--", target)
}

// toPOSIX rewrites the commonest of Perl's forms. An escaped backslash or bracket stands for itself.
var toPOSIX = strings.NewReplacer(`\\`, `\\`, `\(`, `\(`, `(?:`, `(`, `[\d]`, `[0-9]`, `\d`, `[0-9]`, `\D`, `[^0-9]`, `\t`, "\t")

func (in grepInput) plainGrep(target string, globs []string) []string {
	anyOf := func(names []string) (test []string) {
		for _, name := range names {
			test = append(test, "-o", "-name", name)
		}
		return slices.Concat([]string{"("}, test[1:], []string{")"})
	}
	pattern, folded := strings.CutPrefix(in.Pattern, "(?i)")
	in.IgnoreCase = in.IgnoreCase || folded
	grep := []string{"grep", "-E", in.flags(), "-e", toPOSIX.Replace(pattern)}
	if target != "." {
		return append(grep, target)
	} else if len(globs) == 0 {
		globs = []string{"*"}
	}
	return slices.Concat([]string{"find", ".", "-type", "d"}, anyOf(unsearched), []string{"-prune", "-o", "-type", "f"}, anyOf(globs), []string{"-exec"}, grep, []string{"{}", "+"})
}

var braces = regexp.MustCompile(`^(.*)\{([^{}]*)\}(.*)$`)

// expandGlob returns the globs without braces that one stands for.
func expandGlob(glob string) (globs []string, err error) {
	if glob = strings.TrimPrefix(glob, "**/"); glob == "" {
		return nil, nil
	} else if strings.Contains(glob, "/") {
		return nil, errors.New("include fits the names of files only: give the folder as path")
	}
	for globs = []string{glob}; len(globs) <= maxGlobs && len(glob) <= 255; {
		i := slices.IndexFunc(globs, braces.MatchString)
		if i < 0 {
			return globs, nil
		}
		parts := braces.FindStringSubmatch(globs[i])
		globs = slices.Delete(globs, i, i+1)
		for choice := range strings.SplitSeq(parts[2], ",") {
			globs = append(globs, parts[1]+choice+parts[3])
		}
	}
	return nil, fmt.Errorf("include may have 255 bytes and %d alternatives", maxGlobs)
}
