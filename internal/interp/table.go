package interp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Table is a data frame or the result of a query.
type Table struct {
	Columns []Column
	// Rows hold a value for each column: nil, a bool, an int64, a float64 or a string.
	Rows [][]any
	// TotalRows and TotalColumns give the size before any cut.
	TotalRows, TotalColumns int
}

// A Column has a name, which need not be unique, and a type that fits all of its
// values in Rows but nil: "boolean", "integer", "number", "string", or "any" if they
// are of several types or there are none.
type Column struct{ Name, Type string }

// A wireTable leaves its lists undecoded, because a short list of empty items
// takes many times its length in memory.
type wireTable struct {
	Columns, Rows           json.RawMessage
	TotalRows, TotalColumns int
}

var errBadTable = errors.New("malformed table")

func (w *wireTable) decode(maxRows int) (*Table, error) {
	names, err := decodeList[string](w.Columns, maxColumns)
	if err != nil {
		return nil, err
	}
	rows, err := decodeList[json.RawMessage](w.Rows, maxRows)
	if err != nil {
		return nil, err
	}
	t := &Table{Rows: make([][]any, len(rows)), TotalRows: max(w.TotalRows, len(rows)), TotalColumns: max(w.TotalColumns, len(names))}
	for i, row := range rows {
		values, err := decodeList[json.RawMessage](row, len(names))
		if err != nil || len(values) != len(names) {
			return nil, errBadTable
		}
		t.Rows[i] = make([]any, len(values))
		for j, value := range values {
			if t.Rows[i][j], err = decodeValue(value); err != nil {
				return nil, err
			}
		}
	}
	for i, name := range names {
		t.Columns = append(t.Columns, Column{name, t.settle(i)})
	}
	return t, nil
}

func decodeList[T any](data []byte, limit int) ([]T, error) {
	d := json.NewDecoder(bytes.NewReader(data))
	if open, _ := d.Token(); open != json.Delim('[') {
		return nil, errBadTable
	}
	var list []T
	for d.More() {
		var item T
		if len(list) == limit || d.Decode(&item) != nil {
			return nil, errBadTable
		}
		list = append(list, item)
	}
	return list, nil
}

// decodeValue turns a number that Go cannot hold into a string, so that no digit is lost.
func decodeValue(data []byte) (value any, err error) {
	switch data[0] {
	case '[', '{':
		return nil, errBadTable
	case '"', 't', 'f', 'n':
		err = json.Unmarshal(data, &value)
		return value, err
	}
	if bytes.ContainsAny(data, ".eE") {
		value, err = strconv.ParseFloat(string(data), 64)
	} else {
		value, err = strconv.ParseInt(string(data), 10, 64)
	}
	if err != nil {
		return string(data), nil
	}
	return value, nil
}

// settle returns a column's type. Integers among fractions become floats, if that is exact.
func (t *Table) settle(column int) string {
	seen, exact := map[string]bool{}, true
	for _, row := range t.Rows {
		switch v := row[column].(type) {
		case bool:
			seen["boolean"] = true
		case int64:
			seen["integer"] = true
			exact = exact && -1<<53 <= v && v <= 1<<53
		case float64:
			seen["number"] = true
		case string:
			seen["string"] = true
		}
	}
	if len(seen) == 2 && seen["integer"] && seen["number"] && exact {
		for _, row := range t.Rows {
			if v, ok := row[column].(int64); ok {
				row[column] = float64(v)
			}
		}
		return "number"
	}
	for name := range seen {
		if len(seen) == 1 {
			return name
		}
	}
	return "any"
}

// text lays the table out in columns. It stops soon after limit bytes.
func (t *Table) text(limit int) string {
	const maxPadding = 40
	lines := make([][]string, 1, 1+len(t.Rows))
	for _, c := range t.Columns {
		lines[0] = append(lines[0], valueText(c.Name))
	}
	for _, row := range t.Rows {
		line := make([]string, len(row))
		for i, v := range row {
			line[i] = valueText(v)
		}
		lines = append(lines, line)
	}
	widths := make([]int, len(t.Columns))
	for _, line := range lines {
		for i, s := range line {
			widths[i] = min(max(widths[i], utf8.RuneCountInString(s)), maxPadding)
		}
	}
	var b strings.Builder
	for _, line := range lines {
		if b.Len() > limit {
			break
		}
		for i, s := range line {
			if i == len(line)-1 {
				b.WriteString(s)
			} else {
				fmt.Fprintf(&b, "%-*s  ", widths[i], s)
			}
		}
		b.WriteByte('\n')
	}
	if t.TotalRows > len(t.Rows) {
		fmt.Fprintf(&b, "(%d of %d rows)\n", len(t.Rows), t.TotalRows)
	}
	if t.TotalColumns > len(t.Columns) {
		fmt.Fprintf(&b, "(%d of %d columns)\n", len(t.Columns), t.TotalColumns)
	}
	return strings.TrimSuffix(b.String(), "\n")
}

var oneLine = strings.NewReplacer("\n", `\n`, "\r", `\r`, "\t", `\t`)

func valueText(v any) string {
	switch v := v.(type) {
	case nil:
		return "NULL"
	case string:
		return oneLine.Replace(v)
	}
	text, _ := json.Marshal(v) // a bool or a finite number
	return string(text)
}
