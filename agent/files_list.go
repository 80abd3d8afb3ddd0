package agent

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	usualEntries, mostEntries = 200, 2_000
	usualDepth, mostDepth     = 2, 10
	// maxFolders is how many one listing opens.
	maxFolders = 1_000
)

// unsearched are the folders that a listing or a search enters only by starting there.
var unsearched = []string{".git", "node_modules", scratch}

type listInput struct {
	Path   string `json:"path,omitempty" jsonschema:"The default is /workspace."`
	Depth  int    `json:"depth,omitempty" jsonschema:"How many levels. The default is 2."`
	Offset int    `json:"offset,omitempty" jsonschema:"The number of the first entry, from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"How many entries. The default is 200."`
}

type listValue struct {
	Entries []listEntry `json:"entries"`
	Next    int         `json:"next_offset,omitempty" jsonschema:"Set if more entries follow."`
}

type listEntry struct {
	Path   string `json:"path" jsonschema:"From the folder that was listed."`
	Type   string `json:"type" jsonschema:"file, dir, symlink or other."`
	Size   int64  `json:"size,omitempty"`
	Target string `json:"target,omitempty"`
	Error  string `json:"error,omitempty" jsonschema:"Why what a folder holds is not listed."`
}

func listEntryOf(folder string, info sandbox.FileInfo) *listEntry {
	e := &listEntry{Path: path.Join(folder, info.Name), Type: "other"}
	switch info.Mode.Type() {
	case 0:
		e.Type, e.Size = "file", info.Size
	case fs.ModeDir:
		e.Type = "dir"
	case fs.ModeSymlink:
		e.Type, e.Target = "symlink", info.Target
	}
	return e
}

func (e listEntry) String() string {
	switch name := oneLine(e.Path); {
	case e.Type == "file":
		return fmt.Sprintf("%s (%d bytes)", name, e.Size)
	case e.Type == "symlink":
		return name + " -> " + oneLine(e.Target)
	case e.Type == "other":
		return name + " (not a regular file)"
	case e.Error != "":
		return name + "/ (" + oneLine(e.Error) + ")"
	default:
		return name + "/"
	}
}

// listDir goes level by level, so that a large folder cannot crowd out its neighbours.
func listDir(ctx context.Context, sb *sandbox.Sandbox, in listInput) (Output, error) {
	root, depth := cmp.Or(in.Path, "."), bounded(in.Depth, usualDepth, 1, mostDepth)
	first, limit := max(in.Offset, 1), bounded(in.Limit, usualEntries, 1, mostEntries)
	var page []*listEntry
	var seen, size int
	value, folders := listValue{Entries: []listEntry{}}, []*listEntry{{}}
	for i := 0; i < len(folders) && value.Next == 0; i++ {
		infos, err := sb.List(ctx, below(root, folders[i].Path))
		if err != nil && (i == 0 || ctx.Err() != nil || sandboxGone(err)) {
			return Output{}, err
		} else if err != nil {
			folders[i].Error = clipped(err.Error(), 200)
		}
		for _, info := range infos {
			e := listEntryOf(folders[i].Path, info)
			if seen++; seen >= first {
				if size += len(e.Path) + len(e.Target); len(page) == limit || size > maxPage {
					value.Next = seen
					break
				}
				page = append(page, e)
			}
			switch {
			case e.Type != "dir" || strings.Count(e.Path, "/")+1 == depth || slices.Contains(unsearched, info.Name):
			case len(folders) == maxFolders:
				e.Error = "not opened: there are too many folders"
			default:
				folders = append(folders, e)
			}
		}
	}
	if seen == 0 {
		return Output{Text: "(the folder is empty)", Value: value}, nil
	} else if seen < first {
		return Output{}, fmt.Errorf("offset is %d, and the last entry is %d", first, seen)
	}
	slices.SortFunc(page, func(a, b *listEntry) int { return strings.Compare(a.Path+"/", b.Path+"/") })
	var text strings.Builder
	for _, e := range page {
		value.Entries = append(value.Entries, *e)
		fmt.Fprintln(&text, e)
	}
	if value.Next > 0 {
		fmt.Fprintf(&text, "[more entries follow, the deepest last: go on with offset %d]\n", value.Next)
	}
	return Output{Text: text.String(), Value: value}, nil
}

// below joins paths without cleaning them, since a link may come before a "..".
func below(folder, name string) string {
	switch {
	case name == "":
		return folder
	case folder == ".":
		return name
	}
	return strings.TrimSuffix(folder, "/") + "/" + name
}
