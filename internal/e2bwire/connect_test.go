package e2bwire

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestFrames(t *testing.T) {
	frame, err := Frame(Path{Path: "a"})
	if string(frame) != "\x00\x00\x00\x00\x0c"+`{"path":"a"}` || err != nil {
		t.Fatalf("got %q, %v", frame, err)
	}
	r := strings.NewReader(string(frame) + string(EndFrame(&RPCError{NotFound, "gone"})) + string(EndFrame(nil)))
	var got Path
	if last, err := ReadFrame(r, 100, &got); last || err != nil || got.Path != "a" {
		t.Errorf("the message: %v, %v, %v", got, last, err)
	}
	var failure *RPCError
	if last, err := ReadFrame(r, 100, &got); !last || !errors.As(err, &failure) || failure.Code != NotFound {
		t.Errorf("the failure: %v, %v", last, err)
	}
	if last, err := ReadFrame(r, 100, &got); !last || err != nil {
		t.Errorf("the success: %v, %v", last, err)
	}
	if _, err := ReadFrame(r, 100, &got); !errors.Is(err, io.EOF) {
		t.Errorf("the end: %v", err)
	}
	for _, bad := range []string{"\x00\x00", "\x00\x00\x00\x00\x03{}", "\x01\x00\x00\x00\x02{}", "\x00\xff\xff\xff\xff", "\x00\x00\x00\x00\x01{"} {
		if _, err := ReadFrame(strings.NewReader(bad), 100, &got); !errors.Is(err, ErrFrame) {
			t.Errorf("%q: %v", bad, err)
		}
	}
}
