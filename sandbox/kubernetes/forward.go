package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/internal/container"
)

// tunnel is a connection to the guest's port on a pod's loopback, by way of the API server
// and the node. Each message begins with a stream's number.
type tunnel struct {
	socket    *websocket.Conn
	stopPulse context.CancelFunc
	// message is what is left of the one being read.
	message io.Reader
	// output is the stream with the guest's data. The others tell of failures.
	output byte
	// headed marks the streams whose first message, a port's number, is yet to come.
	headed [4]bool
}

const (
	tunnelProtocol = "v4.channel.k8s.io"
	inputStream    = 0
	// tunnelPulse is shorter than the time that load balancers give an idle connection.
	tunnelPulse = 20 * time.Second
)

// forward opens a tunnel. The context bounds only that. If nothing listens, the first read says so.
func (a *api) forward(ctx context.Context, pod string) (*tunnel, error) {
	query := url.Values{"ports": {strconv.Itoa(container.Port)}}
	return a.open(ctx, a.url("pods/"+pod+"/portforward", query), &tunnel{headed: [4]bool{true, true}})
}

// relay is forward through a process in the pod. Unlike a container's own streams, those of
// an exec are not copied to the node's logs.
func (a *api) relay(ctx context.Context, pod string) (*tunnel, error) {
	query := url.Values{"container": {relayContainer}, "command": container.RelayCommand(), "stdin": {"true"}, "stdout": {"true"}, "stderr": {"true"}}
	return a.open(ctx, a.url("pods/"+pod+"/exec", query), &tunnel{output: 1})
}

func (a *api) open(ctx context.Context, address string, t *tunnel) (*tunnel, error) {
	//nolint:bodyclose // Dial does that
	socket, resp, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: a.upgrader, Subprotocols: []string{tunnelProtocol}})
	if err != nil {
		if resp != nil && resp.StatusCode >= 300 {
			return nil, refusalIn(resp)
		}
		return nil, err
	}
	socket.SetReadLimit(-1) // no message is held whole
	open, stop := context.WithCancel(context.Background())
	go pulse(open, socket)
	t.socket, t.stopPulse = socket, stop
	return t, nil
}

// pulse sends empty messages, which the node drops.
func pulse(ctx context.Context, socket *websocket.Conn) {
	for sleep(ctx, tunnelPulse) {
		if socket.Write(ctx, websocket.MessageBinary, nil) != nil {
			return
		}
	}
}

func (t *tunnel) Read(p []byte) (int, error) {
	for {
		if t.message == nil {
			if err := t.next(); err != nil {
				return 0, err
			}
			continue
		}
		n, err := t.message.Read(p)
		if errors.Is(err, io.EOF) {
			t.message, err = nil, nil
		}
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
	}
}

// next begins a message, and leaves t.message nil if that holds no data.
func (t *tunnel) next() error {
	_, message, err := t.socket.Reader(context.Background())
	if websocket.CloseStatus(err) == websocket.StatusNormalClosure {
		return io.EOF
	}
	if err != nil {
		return err
	}
	var head [1]byte
	if _, err := io.ReadFull(message, head[:]); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	switch stream := head[0]; {
	case int(stream) >= len(t.headed):
		return fmt.Errorf("the connection to the pod has an unknown stream, %d", stream)
	case t.headed[stream]:
		t.headed[stream] = false
		_, err = io.Copy(io.Discard, message)
		return err
	case stream != t.output:
		text, _ := io.ReadAll(io.LimitReader(message, 4<<10)) // a part will do
		return fmt.Errorf("the node said %s", quoted(string(text)))
	}
	t.message = message
	return nil
}

// Write takes one TLS record at a time, which is far below the node's limit for a message.
func (t *tunnel) Write(p []byte) (int, error) {
	if err := t.socket.Write(context.Background(), websocket.MessageBinary, append([]byte{inputStream}, p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close wakes the reader and the writer, and does not wait for the other side.
func (t *tunnel) Close() error {
	t.stopPulse()
	_ = t.socket.CloseNow() // it fails only if it was closed already
	return nil
}
