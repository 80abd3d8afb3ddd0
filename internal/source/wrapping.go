package source

import (
	"slices"
	"strings"
)

// Strip removes a byte-order mark and a shebang. Lines keep their numbers.
func Strip(text string) string {
	text = strings.TrimPrefix(text, "\ufeff")
	if strings.HasPrefix(text, "#!") {
		return "//" + text[2:]
	}
	return text
}

// SurelyMarkdown reports whether text has a fence that cannot be part of a
// program's comment or template. Such a text may well parse, as nonsense.
func SurelyMarkdown(text string) bool {
	if strings.HasPrefix(strings.TrimSpace(text), "~~~") {
		return true
	}
	before, _, found := strings.Cut(text, "```")
	lineStart := strings.TrimRight(before, " \t")
	return found && (lineStart == "" || strings.HasSuffix(lineStart, "\n")) && !strings.Contains(before, "`") && !strings.Contains(before, "/*")
}

var codeLanguages = []string{"js", "javascript", "mjs", "node", "ts", "typescript", "mts", "jsx", "tsx"}

type block struct {
	language   string
	start, end int // of its contents
	line       int
}

// Unfence returns the one program among the fenced blocks of Markdown, at its
// own lines and columns. It returns text itself if there are no blocks.
func Unfence(text string) (string, *SyntaxError) {
	blocks := fencedBlocks(text)
	if len(blocks) == 0 {
		return text, nil
	}
	programs := slices.DeleteFunc(slices.Clone(blocks), func(b block) bool { return !slices.Contains(codeLanguages, b.language) })
	if len(programs) == 0 {
		programs = slices.DeleteFunc(slices.Clone(blocks), func(b block) bool { return b.language != "" })
	}
	switch {
	case len(programs) == 0:
		return "", &SyntaxError{"the code block is in " + blocks[0].language + ": send JavaScript or TypeScript", blocks[0].line, 1}
	case len(programs) > 1:
		return "", &SyntaxError{"there are several code blocks: send one program", programs[1].line, 1}
	}
	before := text[:programs[0].start]
	indent := len(before) - strings.LastIndexByte(before, '\n') - 1
	return strings.Repeat("\n", strings.Count(before, "\n")) + strings.Repeat(" ", indent) + text[programs[0].start:programs[0].end], nil
}

// fencedBlocks follows CommonMark, and also lets code share a line with its fences.
func fencedBlocks(text string) (blocks []block) {
	var fence string
	offset, number := 0, 0
	for line := range strings.Lines(text) {
		start, trimmed := offset, strings.TrimSpace(line)
		offset, number = offset+len(line), number+1
		if fence == "" {
			if !strings.HasPrefix(trimmed, "```") && !strings.HasPrefix(trimmed, "~~~") {
				continue
			}
			info := strings.TrimLeft(trimmed, trimmed[:1])
			fence = trimmed[:len(trimmed)-len(info)]
			language, _, _ := strings.Cut(strings.TrimSpace(info), " ")
			b := block{strings.ToLower(language), offset, len(text), number}
			if strings.HasSuffix(info, fence) { // all on one line
				if b.start = start + strings.Index(line, fence) + len(fence); slices.Contains(codeLanguages, b.language) {
					b.start += strings.Index(info, language) + len(language)
				} else {
					b.language = ""
				}
				b.end, fence = start+strings.LastIndex(line, fence), ""
			}
			blocks = append(blocks, b)
		} else if rest, closes := strings.CutSuffix(trimmed, fence); closes && !strings.HasSuffix(rest, `\`) {
			end := start + strings.LastIndex(line, fence)
			if strings.Trim(rest, fence[:1]) == "" {
				end = start
			}
			blocks[len(blocks)-1].end, fence = end, ""
		}
	}
	return blocks
}
