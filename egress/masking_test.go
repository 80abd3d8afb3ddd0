package egress

import (
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/coder/websocket"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

var stars = strings.Repeat("*", len(secret))

type compressor interface {
	io.WriteCloser
	Flush() error
}

type uncompressed struct{ io.Writer }

func (uncompressed) Flush() error { return nil }
func (uncompressed) Close() error { return nil }

// members ends a gzip member at each Flush.
type members struct {
	*gzip.Writer
	to io.Writer
}

func (m members) Flush() error {
	defer m.Reset(m.to)
	return m.Close()
}

// The server sends each event only when the client has the one before, so a
// gateway that held one back would hang.
func TestEventsAreMaskedAndNotHeldUp(t *testing.T) {
	for name, compress := range map[string]func(io.Writer) compressor{
		"identity":     func(w io.Writer) compressor { return uncompressed{w} },
		"gzip":         func(w io.Writer) compressor { return gzip.NewWriter(w) },
		"gzip members": func(w io.Writer) compressor { return members{gzip.NewWriter(w), w} },
		"deflate":      func(w io.Writer) compressor { return zlib.NewWriter(w) },
		"deflate raw":  func(w io.Writer) compressor { return must(flate.NewWriter(w, 5)) },
		"br":           func(w io.Writer) compressor { return brotli.NewWriter(w) },
		"zstd":         func(w io.Writer) compressor { return must(zstd.NewWriter(w)) },
	} {
		t.Run(name, func(t *testing.T) {
			bothVersions(t, func(t *testing.T, http2 bool) {
				received := make(chan bool)
				r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("Content-Type", "text/event-stream")
					w.Header().Set("Content-Encoding", strings.Fields(name)[0])
					w.Header().Set("Echo", r.Header.Get("Authorization")+" "+r.Header.Get("Accept-Encoding"))
					out := compress(w)
					for _, cut := range []int{1, 10, len(secret)} {
						for _, piece := range []string{"data: " + secret[:cut], secret[cut:] + "\n\n"} {
							_, _ = io.WriteString(out, piece)
							_ = out.Flush()
							w.(http.Flusher).Flush()
						}
						<-received
					}
					_ = out.Close()
				})}})
				resp, err := r.client(http2).Do(request("GET", "https://api.test/", nil, "Accept-Encoding", "dcb, gzip;q=0.5, *, br"))
				if err != nil {
					t.Fatal(err)
				}
				defer resp.Body.Close()
				for range 3 {
					wantNext(t, resp.Body, "data: "+stars+"\n\n")
					received <- true
				}
				if rest := must(io.ReadAll(resp.Body)); len(rest) > 0 || resp.Header.Get("Echo") != "Bearer "+stars+" gzip;q=0.5, br" {
					t.Errorf("the rest is %q, and the header %v", rest, resp.Header)
				}
			})
		})
	}
}

func TestWhatCannotBeMaskedIsNotPassedOn(t *testing.T) {
	r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Encoding", r.URL.Path[1:]); r.Header.Get("Range") != "" {
			w.WriteHeader(http.StatusPartialContent)
		}
		_, _ = io.WriteString(w, secret)
	})}})
	get(r.client(false), "https://api.test/compress").want(t, 502, "cannot be masked")
	get(r.client(false), "https://api.test/gzip", "Range", "bytes=1-").want(t, 502, "cannot be masked")
	if a := get(r.client(false), "https://api.test/gzip"); a.err == nil || a.text != "" {
		t.Errorf("a body that is not gzip gives %q, %v", a.text, a.err)
	}
	send(r.client(false), request("HEAD", "https://api.test/gzip", nil)).want(t, 200, "")
}

func TestWhatIsMaskedWhere(t *testing.T) {
	basic := base64.StdEncoding.EncodeToString([]byte("git:" + secret))
	r := newRig(t, `allow: {other.test: [{transform: []}], git.test: [{match: {path: {exact: /login}}, transform: [{headers: {
		Authorization: "Basic ${base64:git:${secret:KEY}}", X-Api-Key: literal-value, Accept: application/json}}]}]}`,
		Config{Resolve: hosts{"*.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			_, _ = fmt.Fprintln(w, user == "git" && password == secret, basic, secret, "literal-value application/json")
		})}})
	masked := fmt.Sprintln(strings.Repeat("*", len(basic)), stars, "************* application/json")
	c := r.client(false)
	get(c, "https://git.test/login").want(t, 200, "true "+masked)
	get(c, "https://git.test/log-of-requests").want(t, 200, "false "+masked)
	get(c, "https://other.test/").want(t, 200, secret) // or any server could test guesses
	r.setPolicy("{strict: true, allow: [git.test]}")
	get(c, "https://git.test/login").want(t, 200, "false "+masked)
}

func TestWebSocket(t *testing.T) {
	server := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
		if err != nil {
			return
		}
		defer conn.CloseNow() //nolint:errcheck // the test is over
		conn.SetReadLimit(-1)
		for key := r.Header.Get("Authorization") + strings.Repeat(".", 10); ; {
			_, text, err := conn.Read(r.Context())
			if err != nil {
				return
			} else if string(text) == "bye" {
				_ = conn.Close(websocket.StatusNormalClosure, key)
				return
			}
			out := must(conn.Writer(r.Context(), websocket.MessageText))
			for _, fragment := range []string{string(text), key[:9], key[9:]} {
				_, _ = io.WriteString(out, fragment)
			}
			_ = out.Close()
		}
	})
	for policy, key := range map[string]string{injecting: "Bearer " + stars + "..........", "{strict: true, allow: [api.test]}": ".........."} {
		r := newRig(t, policy, Config{Resolve: hosts{"api.test": server}})
		dial := func() *websocket.Conn {
			conn, _, err := websocket.Dial(t.Context(), "wss://api.test/", &websocket.DialOptions{HTTPClient: r.client(false), CompressionMode: websocket.CompressionContextTakeover}) //nolint:bodyclose // the library does
			if err != nil {
				t.Fatal(err)
			}
			conn.SetReadLimit(-1)
			return conn
		}
		conn := dial()
		for _, text := range []string{"", strings.Repeat("x", 300), strings.Repeat("y", 200_000), "bye"} {
			_ = conn.Write(t.Context(), websocket.MessageText, []byte(text))
			_, got, err := conn.Read(t.Context())
			if text != "bye" && string(got) != text+key || text == "bye" && !strings.Contains(fmt.Sprint(err), key) {
				t.Errorf("got %d bytes that end in %q, error %v", len(got), got[max(0, len(got)-60):], err)
			}
		}
		conn = dial()
		r.setPolicy("deny-all")
		wantCut(t, websocket.NetConn(t.Context(), conn, websocket.MessageText))
	}
}
