package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// inputPiece is the most input in one request.
const inputPiece = 1 << 20

// Process is a command that lasts as long as its stream.
type Process struct {
	s      Sandbox
	id     int
	stream io.Closer
	lines  *bufio.Scanner
}

// Start starts a command, which ends with ctx. The caller must call [Process.Wait].
func (s Sandbox) Start(ctx context.Context, cmd api.Command) (*Process, error) {
	body, err := s.c.open(ctx, http.MethodPost, s.at("commands")+query("interactive", true), cmd)
	if err != nil {
		return nil, err
	}
	p := &Process{s: s, stream: body, lines: bufio.NewScanner(body)}
	p.lines.Buffer(nil, maxAnswer)
	for {
		if e, err := p.next(); err != nil {
			body.Close()
			return nil, err
		} else if e.Process != nil {
			p.id = e.Process.ID
			return p, nil
		}
	}
}

func (p *Process) next() (e api.Event, err error) {
	if !p.lines.Scan() {
		err = cmp.Or(p.lines.Err(), io.ErrUnexpectedEOF)
	} else if err = json.Unmarshal(p.lines.Bytes(), &e); e.Error != nil {
		return e, e.Error
	}
	if err != nil {
		return e, fmt.Errorf("the connection to the server was lost: %w", err)
	}
	return e, nil
}

// Wait writes the command's output, until it ends. An error ends it too.
func (p *Process) Wait(stdout, stderr io.Writer) (*api.Exit, error) {
	defer p.stream.Close()
	for {
		e, err := p.next()
		switch {
		case e.Exit != nil:
			return e.Exit, nil
		case e.Type == "stdout":
			_, err = stdout.Write(e.Data())
		case e.Type == "stderr":
			_, err = stderr.Write(e.Data())
		}
		if err != nil {
			return nil, err
		}
	}
}

func (p *Process) post(ctx context.Context, action string, in any) error {
	return p.s.c.do(ctx, http.MethodPost, p.s.at("processes", p.id, action), in)
}

// Feed sends all of r as the command's input, or as much as that takes.
func (p *Process) Feed(ctx context.Context, r io.Reader) error {
	buf := make([]byte, inputPiece)
	for {
		n, err := r.Read(buf)
		last := err == io.EOF //nolint:errorlint // Only the plain one is an end.
		if err != nil && !last {
			return fmt.Errorf("read the command's input: %w", err)
		}
		err = p.post(ctx, "input", api.Input{Bytes: api.Bytes{Base64: buf[:n]}, Close: last})
		if Is(err, api.Conflict) || Is(err, api.NotFound) { // It has ended.
			return nil
		} else if err != nil || last {
			return err
		}
	}
}

// Signal sends a signal, by its number on Linux.
func (p *Process) Signal(ctx context.Context, signal int) error {
	return p.post(ctx, "signal", api.Signal{Signal: signal})
}

// Resize changes the size of its terminal.
func (p *Process) Resize(ctx context.Context, size api.Terminal) error {
	return p.post(ctx, "resize", size)
}

// Kill ends it and all its descendants.
func (p *Process) Kill(ctx context.Context) error {
	return p.s.c.do(ctx, http.MethodDelete, p.s.at("processes", p.id), nil)
}
