package interp

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"
)

// A cell collects a result from a kernel's streams. The kernel's lock guards it.
type cell struct {
	config  Config
	started chan struct{}
	done    chan struct{}
	ended   [2]bool
	streams [2]capture
	size    int // of the outputs so far
	result  Result
}

func newCell(config Config, count int, req Request) *cell {
	return &cell{
		config:  config,
		started: make(chan struct{}),
		done:    make(chan struct{}),
		streams: [2]capture{{limit: config.StreamBytes, also: req.Stdout}, {limit: config.StreamBytes, also: req.Stderr}},
		result:  Result{Count: count},
	}
}

func (c *cell) receive(stream int, m message, size int) error {
	switch {
	case m.Type == "started":
		if !closed(c.started) {
			close(c.started)
		}
	case m.Type == "output" && m.Output != nil:
		// The last value comes last, and is not to be crowded out by what the cell showed.
		first := m.Output.Main && c.result.Value() == nil
		if !first && (len(c.result.Outputs) >= maxOutputs || c.size+size > maxOutputsBytes) {
			c.result.DroppedOutputs++
			return nil
		}
		out, err := m.Output.decode(c.config)
		if err != nil {
			return err
		}
		out.Main = first
		c.size += size
		c.result.Outputs = append(c.result.Outputs, out)
	case m.Type == "done":
		if e := m.Error; e != nil {
			for _, text := range []*string{&e.Name, &e.Message, &e.Traceback} {
				if cut(text, maxErrorBytes) {
					*text += "\n[cut]"
				}
			}
			e.Line = max(e.Line, 0)
			c.result.Error = e
		}
		if c.ended[stream] = true; c.ended[stdout] && c.ended[stderr] {
			close(c.done)
		}
	default:
		return errors.New("unknown message")
	}
	return nil
}

func (c *cell) finish() *Result {
	res := c.result
	res.Stdout, res.DroppedStdout = string(c.streams[stdout].data), c.streams[stdout].dropped
	res.Stderr, res.DroppedStderr = string(c.streams[stderr].data), c.streams[stderr].dropped
	return &res
}

// A capture keeps the start of a stream, and passes all of it on.
type capture struct {
	limit   int
	also    io.Writer
	data    []byte
	dropped int64
}

func (c *capture) write(p []byte) {
	keep := min(len(p), c.limit-len(c.data))
	c.data = append(c.data, p[:keep]...)
	c.dropped += int64(len(p) - keep)
	if c.also != nil && len(p) > 0 {
		if _, err := c.also.Write(p); err != nil {
			c.also = nil
		}
	}
}

// A wireOutput is an output as a kernel sends it.
type wireOutput struct {
	Main, Cut  bool
	Text, HTML string
	JSON       json.RawMessage
	PNG        []byte
	Table      *wireTable
}

func (w *wireOutput) decode(config Config) (Output, error) {
	out := Output{Text: w.Text, HTML: w.HTML, JSON: w.JSON, PNG: w.PNG, Truncated: w.Cut}
	if w.Table != nil {
		var err error
		if out.Table, err = w.Table.decode(config.Rows); err != nil {
			return Output{}, err
		}
		if out.Text == "" {
			out.Text = out.Table.text(config.TextBytes)
		}
	}
	if cut(&out.Text, config.TextBytes) {
		out.Truncated = true
	}
	// A part of these would be of no use.
	if len(out.HTML) > config.TextBytes {
		out.HTML, out.Truncated = "", true
	}
	if len(out.JSON) > config.TextBytes || !utf8.Valid(out.JSON) {
		out.JSON, out.Truncated = nil, true
	}
	if !bytes.HasPrefix(out.PNG, []byte("\x89PNG\r\n\x1a\n")) {
		out.PNG = nil
	}
	return out, nil
}

// cut shortens a text to at most limit bytes of whole characters, and reports whether it did.
func cut(text *string, limit int) bool {
	if len(*text) <= limit {
		return false
	}
	for limit > 0 && !utf8.RuneStart((*text)[limit]) {
		limit--
	}
	*text = (*text)[:limit]
	return true
}
