package agent

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/excerpt"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	shownRows, shownColumns, shownField = 50, 40, 200
	// maxShownValues bounds the text of a cell's values together, and of its traceback.
	maxShownValues = 40 << 10
)

type cellValue struct {
	Stdout string      `json:"stdout"`
	Stderr string      `json:"stderr"`
	Value  any         `json:"value" jsonschema:"The last value: itself if it is plain data, and else as text, unless it is a table or an image."`
	Tables []cellTable `json:"tables"`
	Images []cellImage `json:"images"`
}

type cellTable struct {
	Columns   []string `json:"columns"`
	Rows      [][]any  `json:"rows" jsonschema:"The first 1000."`
	TotalRows int      `json:"total_rows"`
}

// cellImage is a content block of MCP.
type cellImage struct {
	Type     string `json:"type"`
	MIMEType string `json:"mimeType"`
	Data     string `json:"data" jsonschema:"In base64."`
}

func cellOutput(res *sandbox.CellResult, stdout, stderr string) (out Output) {
	value := cellValue{Stdout: stdout, Stderr: stderr, Tables: []cellTable{}, Images: []cellImage{}}
	var shown []string
	var images int
	for _, o := range res.Outputs {
		text := cmp.Or(o.Text, o.HTML)
		if o.Main && json.Valid(o.JSON) {
			value.Value = o.JSON
		} else if o.Main && o.PNG == nil && o.Table == nil {
			value.Value = text
		}
		switch {
		case o.PNG != nil && images == maxOutputImages:
			text = fmt.Sprintf("[an image is left out: a cell can show %d]", maxOutputImages)
		case o.PNG != nil:
			images++
			if image, err := fitImage(o.PNG); err != nil {
				text = fmt.Sprintf("[an image is left out: %v]", err)
			} else {
				out.Images = append(out.Images, image)
				value.Images = append(value.Images, cellImage{"image", image.MIMEType, base64.StdEncoding.EncodeToString(image.Data)})
				text = fmt.Sprintf("[image %d]", len(out.Images))
			}
		case o.Table != nil:
			table := cellTable{Columns: []string{}, Rows: append([][]any{}, o.Table.Rows...), TotalRows: o.Table.TotalRows}
			for _, c := range o.Table.Columns {
				table.Columns = append(table.Columns, c.Name)
			}
			value.Tables, text = append(value.Tables, table), table.text(o.Table.TotalColumns)
		case o.Truncated:
			text += " [cut]"
		}
		shown = append(shown, text)
	}
	if res.DroppedOutputs > 0 {
		shown = append(shown, fmt.Sprintf("[%d more outputs are left out]", res.DroppedOutputs))
	}

	var parts []string
	add := func(label, text string) {
		if text != "" {
			parts = append(parts, label+strings.TrimSuffix(text, "\n"))
		}
	}
	// A first cell may follow those of an earlier sandbox, which only the model remembers.
	if e := res.Error; res.Restarted || res.Count == 1 && e != nil && (e.Name == "NameError" || e.Name == "ReferenceError" || strings.Contains(e.Message, "table")) {
		add("", "[this interpreter has just started, and has no variables of earlier calls]")
	}
	add("", stdout)
	add("[stderr]\n", stderr)
	add("", excerpt.Ends(strings.Join(shown, "\n"), maxShownValues, "show less, or write it to a file"))
	if e := res.Error; e != nil {
		add("", excerpt.Ends(e.Traceback, maxShownValues, ""))
		if !strings.Contains(e.Traceback, e.Message) || e.Traceback == "" {
			add("", excerpt.Ends(e.Error(), maxShownValues, ""))
		}
	}
	out.Text, out.Value, out.IsError = strings.Join(parts, "\n"), value, res.Error != nil
	return out
}

// text is the start of a table with a tab between its fields, which takes few tokens.
func (t cellTable) text(totalColumns int) string {
	var text strings.Builder
	rows, columns := min(len(t.Rows), shownRows), min(len(t.Columns), shownColumns)
	line := func(field func(i int) any) {
		fields := make([]string, columns)
		for i := range fields {
			switch v := field(i).(type) {
			case nil:
				fields[i] = "NULL"
			case string:
				fields[i] = oneLine(clipped(v, shownField))
			case float64:
				number, _ := json.Marshal(v) // unlike %v, it writes a million without an exponent
				fields[i] = string(number)
			default:
				fields[i] = fmt.Sprint(v)
			}
		}
		fmt.Fprintln(&text, strings.Join(fields, "\t"))
	}
	line(func(i int) any { return t.Columns[i] })
	for _, row := range t.Rows[:rows] {
		line(func(i int) any { return row[i] })
	}
	if rows < t.TotalRows || columns < totalColumns || rows == 0 {
		fmt.Fprintf(&text, "[%d of %d rows, %d of %d columns]", rows, t.TotalRows, columns, totalColumns)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
