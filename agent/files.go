package agent

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	usualLines, mostLines = 2_000, 10_000
	// maxPage bounds the lines, names or matches in one reply, in bytes.
	maxPage      = 100 << 10
	maxShownLine = 2_000
	// maxScan is how far into a file read_file looks.
	maxScan = 256 << 20
)

// Filesystem returns the tools read_file, list_dir, grep_files, apply_patch and view_image.
func Filesystem() Capability {
	return Capability{
		Name: "filesystem",
		Instructions: "Look at files with read_file, list_dir and grep_files, and at pictures with view_image. A relative path starts at /workspace. " +
			"Make and edit text files with apply_patch, after reading the lines that you change. Leave read_file's line numbers out of a patch.",
		Tools: []Tool{
			readOnly(builtin[readValue]("read_file", "Returns lines of a text file, each after its number and a tab.", readLines)),
			readOnly(builtin[listValue]("list_dir", "Lists a folder and those below it, with the sizes of files.", listDir)),
			readOnly(builtin[grepValue]("grep_files", "Searches text files for a regular expression, and returns path:line:text. It skips .git and node_modules.", grepFiles)),
			patchTool(),
			readOnly(builtin[any]("view_image", "Shows you a PNG, JPEG, GIF, WebP, BMP or TIFF file.", viewImage)),
		},
	}
}

type readInput struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" jsonschema:"The number of the first line, from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"How many lines. The default is 2000."`
}

type readValue struct {
	Text string `json:"text" jsonschema:"The lines, with their endings and without numbers."`
	Next int    `json:"next_offset,omitempty" jsonschema:"Set if more lines follow."`
	Cut  bool   `json:"truncated,omitempty" jsonschema:"The text is only the start of a line of over 100 KiB."`
}

func readLines(ctx context.Context, sb *sandbox.Sandbox, in readInput) (Output, error) {
	if in.Offset < 0 {
		return Output{}, errors.New("offset counts from 1, and cannot be negative")
	}
	file, err := sb.Open(ctx, in.Path)
	if err != nil {
		return Output{}, err
	}
	defer file.Close()
	scanned := &io.LimitedReader{R: file, N: maxScan}
	r := bufio.NewReaderSize(transform.NewReader(scanned, unicode.BOMOverride(transform.Nop)), maxPage)
	start, err := r.Peek(8 << 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return Output{}, err
	} else if len(start) == 0 {
		return Output{Text: "(the file is empty)", Value: readValue{}}, nil
	} else if bytes.IndexByte(start, 0) >= 0 || bytes.HasPrefix(start, []byte("%PDF-")) {
		return Output{}, notText(ctx, sb, in.Path, start)
	}

	first, limit := max(in.Offset, 1), bounded(in.Limit, usualLines, 1, mostLines)
	var shown, text strings.Builder
	var value readValue
	for n := 1; ; n++ {
		line, err := r.ReadSlice('\n')
		if len(line) > 0 && n >= first {
			if n-first == limit || text.Len()+len(line) > maxPage {
				value.Next = n
				fmt.Fprintf(&shown, "[more lines follow: go on with offset %d]\n", n)
				break
			}
			text.Write(line)
			value.Cut = errors.Is(err, bufio.ErrBufferFull)
			fmt.Fprintf(&shown, "%6d\t%s\n", n, clipped(string(bytes.TrimRight(line, "\r\n")), maxShownLine))
		}
		last := n - 1 + min(len(line), 1)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = r.ReadSlice('\n')
		}
		if err == nil {
			continue
		} else if !errors.Is(err, io.EOF) {
			return Output{}, err
		} else if scanned.N == 0 {
			return Output{Text: shown.String()}, fmt.Errorf("only the first %s of a file can be read, which end in line %d", humanize.IBytes(maxScan), last)
		} else if last < first {
			return Output{}, fmt.Errorf("offset is %d, and the last line of %s is %d", first, in.Path, last)
		}
		break
	}
	value.Text = strings.ToValidUTF8(text.String(), "\uFFFD")
	if value.Text != text.String() && !value.Cut {
		shown.WriteString("[bytes that are not UTF-8 show as \uFFFD]\n")
	}
	return Output{Text: shown.String(), Value: value}, nil
}

func notText(ctx context.Context, sb *sandbox.Sandbox, path string, start []byte) error {
	kind, advice := http.DetectContentType(start), "read it with a program"
	if strings.HasPrefix(kind, "image/") {
		advice = "use view_image"
	}
	info, err := sb.Stat(ctx, path)
	if err != nil {
		return err
	}
	return fmt.Errorf("%s is a binary file (%s, %d bytes): %s", path, kind, info.Size, advice)
}
