package guestclient_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/guestclient"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// lying returns a client whose guest answers every request with the same bytes.
func lying(t testing.TB, answer []byte) *guestclient.Client {
	ours, theirs := net.Pipe()
	session, err := channel.Guest(theirs)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for {
			conn, err := session.AcceptStream()
			if err != nil {
				return
			}
			stream := channel.NewStream(conn)
			if _, size, err := stream.Next(); err == nil && stream.Decode(size, nil) == nil {
				_, _ = conn.Write(answer)
			}
			stream.Finish()
		}
	}()
	c, err := guestclient.New(ours, func() (uint64, uint64) { return 0, 0 })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = c.Close(), session.Close() })
	return c
}

func replies(values ...any) []byte {
	var out bytes.Buffer
	for _, v := range values {
		_ = channel.NewFrames(&out).Answer(v, nil)
	}
	return out.Bytes()
}

func run(ctx context.Context, c *guestclient.Client) (*sandbox.Status, error) {
	job, err := c.Exec(ctx, sandbox.Command{Args: []string{"true"}}, false)
	if err != nil {
		return nil, err
	}
	return job.Wait(ctx, io.Discard, io.Discard)
}

func read(ctx context.Context, c *guestclient.Client) error {
	r, err := c.Open(ctx, "/file")
	if err == nil {
		_, err = io.ReadAll(r)
		r.Close()
	}
	return err
}

func TestLiesAreErrors(t *testing.T) {
	ctx := t.Context()
	for _, name := range []channel.Text{"", ".", "..", "../x", "/etc", "a\x00"} {
		if _, err := lying(t, replies([]channel.Info{{Name: name}}, nil)).List(ctx, "/"); !errors.Is(err, channel.ErrProtocol) {
			t.Errorf("a member named %q: %v", name, err)
		}
	}
	if info, err := lying(t, replies(channel.Info{Name: "../x"})).Stat(ctx, "/a/b", true); err != nil || info.Name != "b" {
		t.Errorf("a stat of /a/b: %+v, %v", info, err)
	}
	for what, answer := range map[string][]byte{
		"an impossible status": replies(nil, channel.Exit{Code: -1}),
		"a huge frame":         append(replies(nil), byte(channel.Reply), 0xff, 0xff, 0xff, 0xff),
		"an unknown frame":     append(replies(nil), 99, 0, 0, 0, 0),
	} {
		if _, err := run(ctx, lying(t, answer)); !errors.Is(err, channel.ErrProtocol) {
			t.Errorf("%s: %v", what, err)
		}
	}
	// A file or an output that is cut short must not look whole.
	for _, cut := range [][]byte{{}, {byte(channel.Data), 0, 0, 0, 1, 'x'}, {byte(channel.Data), 0, 0, 0, 2, 'x'}} {
		c := lying(t, append(replies(nil), cut...))
		if _, runErr := run(ctx, c); !errors.Is(runErr, io.ErrUnexpectedEOF) || !errors.Is(read(ctx, c), io.ErrUnexpectedEOF) {
			t.Errorf("after %v: %v, %v", cut, runErr, read(ctx, c))
		}
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add(replies(nil, channel.Exit{Code: 1, DiskFull: true}))
	f.Add(replies([]channel.Info{{Name: "a", Target: "b"}}, nil))
	f.Add(append(replies(nil), byte(channel.Data), 0, 0, 0, 1, 'x', byte(channel.Failure), 0, 0, 0, 2, '{', '}'))
	f.Fuzz(func(t *testing.T, answer []byte) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		c := lying(t, answer)
		if status, err := run(ctx, c); status == nil && err == nil {
			t.Error("neither a status nor an error")
		}
		_ = read(ctx, c)
		_, _ = c.List(ctx, "/")
		_ = c.Write(ctx, "/file", bytes.NewReader(answer), 0)
		if ctx.Err() != nil {
			t.Error("a call hung")
		}
	})
}
