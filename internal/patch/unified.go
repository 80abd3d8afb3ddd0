package patch

import (
	"regexp"
	"strings"
)

var (
	indexLine = regexp.MustCompile(`^([0-9a-f]+)\.\.([0-9a-f]+)(?: (\d+))?$`)
	// diff -N dates a missing file at the start of 1970, in the local zone.
	epoch = regexp.MustCompile(`\t(1970-01-01|1969-12-31) \d\d:\d\d:00(\.0+)? `)
)

func (r *reader) atFileHeader() bool {
	return strings.HasPrefix(r.peek(0), "diff --git ") || r.atNames(0)
}

// atNames reports whether the "---" and "+++" lines of a file come so many lines ahead.
func (r *reader) atNames(ahead int) bool {
	return strings.HasPrefix(r.peek(ahead), "--- ") && strings.HasPrefix(r.peek(ahead+1), "+++ ") && strings.HasPrefix(r.peek(ahead+2), "@@")
}

// unified reads a diff from its first file on.
func (r *reader) unified() ([]section, error) {
	var sections []section
	for commit := 0; r.more() && len(sections) <= maxSections; {
		r.counts = countsMet
		s, err := r.file()
		if err != nil {
			return nil, err
		}
		s.commit = commit
		sections = append(sections, s)
		mails, err := r.skipText()
		if err != nil {
			return nil, err
		}
		commit += mails
	}
	return sections, nil
}

func (r *reader) noBinaryData() error {
	return r.errorf("the diff leaves out the data of a binary file: make it with git diff --binary")
}

func (r *reader) file() (section, error) {
	s := section{op: Update, unified: true}
	names, isGit := strings.CutPrefix(r.peek(0), "diff --git ")
	extended := false
	if isGit {
		first := r.at
		r.at++
		if err := r.gitHeaders(&s); err != nil {
			return s, err
		}
		if s.path == "" {
			s.path = gitName(names)
		}
		extended = s.op != Update || s.mode != 0
		if s.path == "" && !r.atNames(0) || s.op == Move && s.dest == "" {
			r.at = first
			return s, r.errorf("cannot tell the file's name from %s", excerpt(r.peek(0)))
		}
	}
	switch {
	case strings.HasPrefix(r.peek(0), "--- ") && strings.HasPrefix(r.peek(1), "+++ "):
		// A section without hunks may be followed by another file's plain diff.
		if old, next := headerName(r.peek(0)), headerName(r.peek(1)); extended && s.path != "" && !strings.HasSuffix(old, s.path) && !strings.HasSuffix(next, s.path) {
			return s, nil
		}
		s.name(r.peek(0), r.peek(1), isGit)
		r.at += 2
	case r.peek(0) == "GIT binary patch":
		var err error
		s.binary, err = r.binary()
		return s, err
	case strings.HasPrefix(r.peek(0), "Binary files "):
		if s.op != Delete {
			return s, r.noBinaryData()
		}
		r.at++
	}
	for strings.HasPrefix(r.peek(0), "@@") {
		r.hunk(&s)
	}
	if len(s.hunks) == 0 && s.op == Update && !extended {
		return s, r.errorf("the diff of %s has no hunk", quotePath(s.path))
	}
	return s, nil
}

func (r *reader) gitHeaders(s *section) error {
	for ; r.more(); r.at++ {
		var key, value string
		for _, known := range []string{
			"old mode", "new mode", "new file mode", "deleted file mode", "rename from", "rename to",
			"copy from", "copy to", "similarity index", "dissimilarity index", "index",
		} {
			if rest, ok := strings.CutPrefix(r.peek(0), known+" "); ok {
				key, value = known, rest
			}
		}
		mode := ""
		switch key {
		case "":
			return nil
		case "old mode", "new mode":
			mode = value
		case "new file mode":
			s.op, mode = Add, value
		case "deleted file mode":
			s.op, mode = Delete, value
		case "rename from", "copy from":
			s.op, s.path, s.copies = Move, unquotePath(value), key == "copy from"
		case "rename to", "copy to":
			s.op, s.dest = Move, unquotePath(value)
		case "index":
			if m := indexLine.FindStringSubmatch(value); m != nil {
				s.oldID, s.newID, mode = m[1], m[2], m[3]
			}
		}
		switch mode = strings.TrimSpace(mode); mode {
		case "":
		case "120000":
			s.link = true
		case "100644", "100664", "100755":
			if key == "new mode" || key == "new file mode" {
				s.mode = 0o644
				if mode == "100755" {
					s.mode = 0o755
				}
			}
		default:
			return r.errorf("mode %s is neither a file's nor a link's (a patch cannot change a submodule)", excerpt(mode))
		}
	}
	return nil
}

// name takes what the "---" and "+++" lines add to git's headers.
func (s *section) name(oldLine, newLine string, isGit bool) {
	old, next := headerName(oldLine), headerName(newLine)
	switch {
	case s.op != Update:
	case old == devNull || epoch.MatchString(oldLine) && !epoch.MatchString(newLine):
		s.op = Add
	case next == devNull || epoch.MatchString(newLine) && !epoch.MatchString(oldLine):
		s.op = Delete
	}
	prefixed := (old == devNull || strings.HasPrefix(old, "a/")) && (next == devNull || strings.HasPrefix(next, "b/"))
	if s.op != Move && (!isGit || !prefixed) {
		s.written = []string{old, next}
	}
	switch {
	case s.path != "":
	case old == devNull:
		s.path = strings.TrimPrefix(next, "b/")
	case next == devNull:
		s.path = strings.TrimPrefix(old, "a/")
	case strings.HasPrefix(old, "a/") && strings.HasPrefix(next, "b/"):
		s.path, s.other = old[2:], next[2:]
	default:
		s.path, s.other = old, next
	}
}

// hunk reads a hunk by its counts if they are right, and else by how its lines start.
func (r *reader) hunk(s *section) {
	start, oldCount, newCount, counted := readRange(r.peek(0))
	h := hunk{line: r.at + 1, start: start}
	r.at++
	size, missing := r.measure(oldCount, newCount)
	if counted && !missing && r.endsHunk(size) && (s.oldID != "" || size < 2 || !r.atNames(size-2)) {
		for _, line := range r.lines[r.at : r.at+size] {
			h.add(line)
		}
		r.at, h.spare, r.counts = r.at+size, 0, countsMet
	} else {
		for r.more() && !r.atNames(0) && h.add(r.lines[r.at]) {
			r.at++
		}
		s.short = counted && missing && !r.more()
		if r.counts = countsUnknown; counted && missing {
			r.counts = countsUnmet
		}
	}
	for r.more() && r.peek(0) == "" {
		r.at++
	}
	if len(h.lines) > h.spare {
		s.hunks = append(s.hunks, h)
	}
}

// measure returns how many lines meet the counts, and whether the counts cannot be met.
func (r *reader) measure(oldCount, newCount int) (size int, missing bool) {
	for ; r.at+size < len(r.lines); size++ {
		line := r.peek(size) + " "
		if line[0] == '\\' && size > 0 {
			continue
		}
		if oldCount <= 0 && newCount <= 0 || strings.IndexByte(" -+", line[0]) < 0 {
			break
		}
		if line[0] != '+' {
			oldCount--
		}
		if line[0] != '-' {
			newCount--
		}
	}
	return size, oldCount != 0 || newCount != 0
}

// endsHunk reports whether what comes so many lines ahead is no part of a hunk.
func (r *reader) endsHunk(ahead int) bool {
	for r.at+ahead < len(r.lines) && r.peek(ahead) == "" {
		ahead++
	}
	line, next := r.peek(ahead), r.peek(ahead+1)
	signature := line == "-- " && next != "" && strings.IndexByte(` -+@\`, next[0]) < 0
	return line == "" || strings.IndexByte(" -+", line[0]) < 0 || signature || r.atNames(ahead)
}
