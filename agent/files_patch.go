package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/sandbox"
)

const patchDescription = `Adds, changes, moves and deletes text files in /workspace: all of them, or none. It takes a unified diff, or this form:
*** Begin Patch
*** Add File: new.txt
+each line after a plus
*** Update File: src/app.py
*** Move to: src/main.py (optional)
@@ def greet():
 context, about 3 lines each side
-old line
+new line
*** Delete File: old.txt
*** End Patch`

func patchTool() Tool {
	t := builtin[patchValue]("apply_patch", patchDescription, applyPatch)
	// It offers one spelling, and lets through the others that models have been trained on.
	t.InputSchema = json.RawMessage(`{"type":"object","properties":{"patch":{"type":"string","description":"The whole patch. Always give it."}},"additionalProperties":true}`)
	return t
}

type patchInput struct {
	Patch, Input string
	// Command is a string, or ["apply_patch", PATCH].
	Command    any
	Operation  *patchOperation
	Operations []patchOperation
	patchOperation
}

// patchOperation is one section of a patch, as OpenAI's own tool has it.
type patchOperation struct {
	Type, Path, Diff, MoveTo string
	SnakeMoveTo              string `json:"move_to"`
}

type patchValue struct {
	Files []patchedFile `json:"files"`
}

type patchedFile struct {
	Op      sandbox.PatchOp `json:"op" jsonschema:"add, update, delete or move."`
	Path    string          `json:"path"`
	From    string          `json:"from,omitempty"`
	Added   int             `json:"added"`
	Removed int             `json:"removed"`
}

func (in patchInput) text() (string, error) {
	if words, ok := in.Command.([]any); ok && len(words) == 2 {
		in.Command = words[1]
	}
	command, _ := in.Command.(string)
	texts := []string{in.Patch, in.Input, command}
	if in.Operation != nil {
		in.Operations = append(in.Operations, *in.Operation)
	}
	if in.Type != "" {
		in.Operations = append(in.Operations, in.patchOperation)
	} else {
		texts = append(texts, in.Diff)
	}
	if len(in.Operations) > 0 {
		var sections strings.Builder
		for _, op := range in.Operations {
			section, err := op.section()
			if err != nil {
				return "", err
			}
			sections.WriteString(section)
		}
		texts = append(texts, "*** Begin Patch\n"+sections.String()+"*** End Patch\n")
	}
	if texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" }); len(texts) != 1 {
		return "", errors.New(`give the whole patch once, as the string "patch"`)
	}
	return texts[0], nil
}

func (op patchOperation) section() (string, error) {
	verb := map[string]string{"create_file": "Add", "update_file": "Update", "delete_file": "Delete"}[op.Type]
	to := cmp.Or(op.MoveTo, op.SnakeMoveTo)
	if verb == "" {
		return "", fmt.Errorf("the type %.40q is not create_file, update_file or delete_file", op.Type)
	} else if op.Path == "" || strings.ContainsAny(op.Path+to, "\r\n") {
		return "", errors.New("an operation needs a path, on one line")
	}
	section := "*** " + verb + " File: " + op.Path + "\n"
	if to != "" {
		section += "*** Move to: " + to + "\n"
	}
	if op.Diff != "" {
		section += strings.TrimSuffix(op.Diff, "\n") + "\n"
	}
	return section, nil
}

func applyPatch(ctx context.Context, sb *sandbox.Sandbox, in patchInput) (Output, error) {
	text, err := in.text()
	if err != nil {
		return Output{}, err
	}
	applied, err := sb.ApplyPatch(ctx, text)
	if applied == nil {
		return Output{}, err
	}
	var value patchValue
	var report strings.Builder
	report.WriteString("Success. Updated the following files:\n")
	for _, f := range applied.Files {
		value.Files = append(value.Files, patchedFile(f))
		switch f.Op {
		case sandbox.PatchAdd:
			fmt.Fprintln(&report, "A", oneLine(f.Path))
		case sandbox.PatchDelete:
			fmt.Fprintln(&report, "D", oneLine(f.Path))
		case sandbox.PatchMove:
			fmt.Fprintln(&report, "R", oneLine(f.From), "->", oneLine(f.Path))
		default:
			fmt.Fprintln(&report, "M", oneLine(f.Path))
		}
	}
	return Output{Text: report.String(), Value: value}, err
}
