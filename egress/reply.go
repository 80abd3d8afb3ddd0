package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// BlockedError is the error of a request that a [Gateway] refuses. It matches [fs.ErrPermission].
type BlockedError struct {
	Decision Decision
	message  string
}

func (e *BlockedError) Error() string { return e.message }

// Is reports whether target is [fs.ErrPermission].
func (e *BlockedError) Is(target error) bool { return target == fs.ErrPermission }

func blocked(to Request, r *refusal) *BlockedError {
	rule := ""
	if r.Rule != "" {
		rule = ", " + r.Rule
	}
	return &BlockedError{r.Decision, fmt.Sprintf("the egress firewall blocked %s: %v (%s%s)", to.hostPort(), r, r.Reason, rule)}
}

// unreachable says why an upstream failed, without the host's addresses or the upstream's words.
type unreachable struct {
	message string
	timeout bool
}

func (e *unreachable) Error() string { return e.message }
func (e *unreachable) Timeout() bool { return e.timeout }

// public returns what a sandbox is told of err: a *BlockedError or an *unreachable.
func public(to Request, err error) error {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return blocked(to, refused)
	}
	cause, prefix := "the connection failed or the reply was malformed", ""
	if proxy, ok := errors.AsType[*proxyError](err); ok {
		prefix, err = "the corporate proxy: ", proxy.cause
	}
	timeout := isTimeout(err)
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "its name could not be resolved"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = "its certificate could not be verified"
	} else if failed, ok := errors.AsType[*os.SyscallError](err); ok {
		cause = failed.Err.Error()
	} else if _, ok := errors.AsType[proxyStatus](err); ok || errors.Is(err, errUnmaskable) {
		cause = err.Error()
	} else if timeout {
		cause = "it did not answer in time"
	}
	return &unreachable{"the egress firewall could not reach " + to.hostPort() + ": " + prefix + cause, timeout}
}

// failureReply tells an HTTP client why its request went nowhere.
func failureReply(to Request, err error) *http.Response {
	r := response{StatusCode: http.StatusBadGateway, ContentType: "text/plain; charset=utf-8"}
	reason := "upstream-failed"
	err = public(to, err)
	if e, ok := errors.AsType[*BlockedError](err); ok {
		if r.StatusCode, reason = http.StatusForbidden, string(e.Decision.Reason); e.Decision.Reason == ReasonLimit {
			r.StatusCode = http.StatusTooManyRequests
		}
	} else if e, ok := errors.AsType[*unreachable](err); ok && e.timeout {
		r.StatusCode = http.StatusGatewayTimeout
	}
	r.Body, r.Headers = "paddock: "+err.Error()+"\n", map[string]string{"Paddock-Reason": reason}
	return r.reply()
}

func (r *response) reply() *http.Response {
	h := http.Header{"Content-Length": {strconv.Itoa(len(r.Body))}}
	for name, value := range r.Headers {
		h.Set(name, value)
	}
	if r.ContentType != "" {
		h.Set("Content-Type", r.ContentType)
	}
	return &http.Response{
		StatusCode: r.StatusCode, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: h, ContentLength: int64(len(r.Body)), Body: io.NopCloser(strings.NewReader(r.Body)),
	}
}

// upload is the body of an HTTP/1 request. The server closes it, not the transport.
type upload struct {
	io.Reader
	whole atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		u.whole.Store(true)
	}
	return n, err
}

func (u *upload) Close() error { return nil }

// discardUpload lets an HTTP/2 client finish a request that the gateway answers itself,
// for up to 2 s and 16 MiB. An earlier reply resets the stream, and then curl 7 drops it.
func discardUpload(w http.ResponseWriter, r *http.Request) {
	if http.NewResponseController(w).SetReadDeadline(time.Now().Add(2*time.Second)) == nil {
		_, _ = io.CopyN(io.Discard, r.Body, 16<<20)
	}
}

// reply streams resp to the client, and closes its body.
func (h *handler) reply(w http.ResponseWriter, x *exchange, resp *http.Response) {
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		h.upgrade(w, x, resp)
		return
	}
	header := w.Header()
	header["Content-Type"] = nil // or net/http guesses one
	maps.Copy(header, resp.Header)
	if len(resp.Trailer) > 0 {
		header.Del("Content-Length")
		header["Trailer"] = slices.Sorted(maps.Keys(resp.Trailer))
	}
	if x.upload != nil && !x.upload.whole.Load() {
		// Otherwise net/http would take the rest of the upload from the upstream.
		header.Set("Connection", "close")
	}
	w.WriteHeader(resp.StatusCode)
	control := http.NewResponseController(w)
	left := resp.ContentLength
	if left < 0 {
		_ = control.Flush() // a failure shows at the next write
	}
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		n, err := resp.Body.Read(buf[:])
		if n > 0 {
			if _, err := w.Write(buf[:n]); err != nil {
				panic(http.ErrAbortHandler)
			}
			if left -= int64(n); left != 0 {
				_ = control.Flush()
			}
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			if !x.in.ProtoAtLeast(1, 1) {
				h.cut(err) // there a plain close would pass for the end of the body
			}
			_ = control.Flush()
			panic(http.ErrAbortHandler)
		}
	}
	if len(resp.Trailer) > 0 {
		_ = control.Flush() // or a short body is given a length, and no trailer
	}
	for name, values := range resp.Trailer {
		header.Del(name)
		header[http.TrailerPrefix+name] = values
	}
}

// upgrade relays a WebSocket.
func (h *handler) upgrade(w http.ResponseWriter, x *exchange, resp *http.Response) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer conn.Close() //nolint:errcheck // all is written by then
	up := resp.Body.(io.ReadWriteCloser)
	defer context.AfterFunc(h.ctx, func() { _ = up.Close() })()
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n") // Flush reports the error
	_ = resp.Header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if buffered.Flush() != nil || conn.SetDeadline(time.Time{}) != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	hungUp := make(chan struct{})
	_ = h.both(func() error {
		_, _ = io.Copy(up, io.MultiReader(bytes.NewReader(early), conn))
		close(hungUp)
		_ = up.Close()
		return nil
	}, func() (err error) {
		if x.masker != nil {
			err = x.masker.WebSocket(conn, up)
		} else {
			_, err = io.Copy(conn, up)
		}
		select {
		case <-hungUp: // which is why the upstream is closed
		default:
			if _ = up.Close(); err != nil {
				return err
			}
		}
		return errEnded
	})
}
