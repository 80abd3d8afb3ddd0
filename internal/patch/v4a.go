package patch

import (
	"path"
	"regexp"
	"strings"
)

const (
	beginPatch = "*** Begin Patch"
	endPatch   = "*** End Patch"
	endOfFile  = "*** End of File"
)

var (
	v4aHeader = regexp.MustCompile(`^\*\*\* (Add File|Update File|Delete File|Move to):(.*)$`)
	// Models wrap a patch in the shell command that would apply it.
	heredoc = regexp.MustCompile(`^(?:cd +(?:'([^']*)'|"([^"$]*)"|([^\s'"$~]+)) *&& *)?(?:apply_?patch *)?<<-? *['"]?(\w+)['"]?$`)
)

// v4a reads one or more envelopes.
func (r *reader) v4a() ([]section, error) {
	var sections []section
	var folder, terminator string
	for ; r.more() && len(sections) <= maxSections; r.at++ {
		line := strings.TrimSpace(r.peek(0))
		switch m := heredoc.FindStringSubmatch(line); {
		case m != nil:
			folder, terminator = m[1]+m[2]+m[3], m[4]
		case line == "" || line == terminator || line == endPatch || strings.HasPrefix(line, "```"):
		case line == beginPatch:
			r.at++
			found, err := r.envelope(folder)
			if err != nil {
				return nil, err
			}
			sections = append(sections, found...)
		default:
			return nil, r.errorf("%s is outside %q and %q", excerpt(line), beginPatch, endPatch)
		}
	}
	if len(sections) == 0 {
		return nil, r.errorf("the patch names no file")
	}
	return sections, nil
}

// envelope reads sections up to the line that ends the patch.
func (r *reader) envelope(folder string) ([]section, error) {
	var sections []section
	for len(sections) <= maxSections {
		line := strings.TrimSpace(r.peek(0))
		switch {
		case !r.more():
			return nil, r.errorf("%q is missing, so the patch may have been cut off", endPatch)
		case line == endPatch:
			return sections, nil
		case line == "":
			r.at++
			continue
		}
		verb, name := r.v4aHeader(line, folder)
		if verb == "" || verb == "Move to" {
			return nil, r.errorf(`expected "*** Add File: PATH", "*** Update File: PATH" or "*** Delete File: PATH", not %s`, excerpt(line))
		}
		s := section{op: Delete, path: name}
		var err error
		switch verb {
		case "Add File":
			s.op, err = Add, r.v4aAdd(&s)
		case "Update File":
			s.op = Update
			if verb, s.dest = r.v4aHeader(r.peek(0), folder); verb == "Move to" {
				s.op = Move
			} else if verb != "" {
				r.at--
				s.dest = ""
			}
			err = r.v4aHunks(&s)
		}
		if err != nil {
			return nil, err
		}
		sections = append(sections, s)
	}
	return sections, nil
}

// v4aHeader moves past the current line if it names a file.
func (r *reader) v4aHeader(line, folder string) (verb, name string) {
	m := v4aHeader.FindStringSubmatch(line)
	if m == nil {
		return "", ""
	}
	r.at++
	if name = strings.TrimSpace(m[2]); folder != "" && !path.IsAbs(name) {
		name = folder + "/" + name
	}
	return m[1], name
}

// inSection reports whether the current line belongs to the section before it. A
// marker with a space before it is context, unless no proper end follows.
func (r *reader) inSection() bool {
	line := r.peek(0)
	if strings.TrimSpace(line) == endPatch && line[0] != '*' {
		for i := 1; r.at+i < len(r.lines); i++ {
			if strings.TrimSpace(r.peek(i)) == endPatch {
				return true
			}
		}
		return false
	}
	return r.more() && (!strings.HasPrefix(line, "*** ") || strings.TrimSpace(line) == endOfFile)
}

func (r *reader) v4aAdd(s *section) error {
	var h hunk
	for ; r.inSection(); r.at++ {
		line := r.peek(0)
		switch {
		case strings.HasPrefix(line, `\ `) || strings.TrimSpace(line) == endOfFile || strings.HasPrefix(line, "@@") && len(h.lines) == 0:
		case line == "" || line[0] == '+':
			h.add(r.lines[r.at])
		default:
			return r.errorf(`each line of an added file starts with "+", and %s does not`, excerpt(line))
		}
	}
	h.lines = h.lines[:len(h.lines)-h.spare]
	for i := range h.lines {
		h.lines[i].kind = '+'
	}
	s.hunks = []hunk{h}
	return nil
}

func (r *reader) v4aHunks(s *section) error {
	h := hunk{line: r.at + 1, start: -1}
	finish := func() {
		if len(h.lines) > h.spare {
			s.hunks = append(s.hunks, h)
			h = hunk{start: -1}
		}
		h.line, h.lines, h.spare = r.at+1, nil, 0
	}
	for ; r.inSection(); r.at++ {
		line := r.peek(0)
		switch {
		case strings.HasPrefix(line, "@@"):
			finish()
			if start, _, _, ok := readRange(line); ok {
				h.start = start
			} else if anchor := strings.TrimPrefix(strings.TrimSuffix(line[2:], " @@"), " "); strings.Trim(anchor, "@. \t") != "" {
				h.anchors = append(h.anchors, anchor)
			}
		case strings.TrimRight(line, " \t") == endOfFile:
			h.atEnd = true
			finish()
			h.atEnd = false
		case !h.add(line):
			return r.errorf(`each line of a hunk starts with a space, "-" or "+", and %s does not`, excerpt(line))
		}
	}
	finish()
	if len(s.hunks) == 0 && s.op == Update && r.more() {
		return r.errorf("the update of %s has no hunk", quotePath(s.path))
	}
	return nil
}
