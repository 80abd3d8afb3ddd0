package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func TestEncodings(t *testing.T) {
	const secret = `k3y/+ "<with>&?~~~all`
	m := New([]string{secret})
	marshalled, _ := json.Marshal(secret)
	for _, text := range []string{secret, string(marshalled[1 : len(marshalled)-1]), `k3y\/+ \"<with>&?~~~all`, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret), hex.EncodeToString([]byte(secret))} {
		if got := m.String("a" + text + "z"); got != "a"+strings.Repeat("*", len(text))+"z" {
			t.Errorf("%s became %s", text, got)
		}
	}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		for offset := range 6 {
			if got := m.String(encoding.EncodeToString([]byte(strings.Repeat("x", offset) + secret + "rest"))); strings.Count(got, "*") < len(secret)*4/3-1 {
				t.Errorf("at offset %d: %s", offset, got)
			}
		}
	}
}

// pieces returns its text in random lengths.
type pieces struct {
	io.Reader
	random *rand.Rand
}

func (p pieces) Read(buf []byte) (int, error) {
	return p.Reader.Read(buf[:min(len(buf), 1+p.random.IntN(9))])
}

// With two letters, secrets overlap themselves and each other all the time.
func TestHowTextIsCutMakesNoDifference(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	word := func(n int) (s string) {
		for range n {
			s += string("ab"[random.IntN(2)])
		}
		return s
	}
	for range 3000 {
		secrets, text := []string{word(1 + random.IntN(5)), word(5)}, word(random.IntN(60))
		want := []byte(text)
		for i := range text {
			for _, secret := range secrets {
				if strings.HasPrefix(text[i:], secret) {
					copy(want[i:], strings.Repeat("*", len(secret)))
				}
			}
		}
		m := New(secrets)
		if got, _ := io.ReadAll(m.Reader(pieces{strings.NewReader(text), random}, false)); !bytes.Equal(got, want) {
			t.Fatalf("%q in %s: %s, want %s", secrets, text, got, want)
		}

		var frames, out bytes.Buffer
		for rest, first := text, byte(1); first&finalBit == 0; first &^= 1 {
			n := random.IntN(len(rest) + 1)
			if n == len(rest) {
				first |= finalBit
			}
			frames.WriteString("\x89\x01!" + string(frameHeader(first, uint64(n))) + rest[:n]) // with a ping between
			rest = rest[n:]
		}
		if err := m.WebSocket(&out, pieces{&frames, random}); err != nil {
			t.Fatal(err)
		}
		var message []byte
		var opcodes string
		for out.Len() > 0 {
			head := out.Next(2)
			if payload := out.Next(int(head[1])); head[0] != 0x89 {
				message, opcodes = append(message, payload...), opcodes+string(head[:1])
			}
		}
		if kinds := strings.ReplaceAll(opcodes, "\x00", ""); !bytes.Equal(message, want) || kinds != "\x81" && kinds != "\x01\x80" {
			t.Fatalf("%q in the message %s: %s in frames %q, want %s", secrets, text, message, opcodes, want)
		}
	}
}

func TestAPromptStreamGivesAwayThreeBytesAtMost(t *testing.T) {
	const secret = "0123456789abcdef"
	for cut := range len(secret) {
		got, _ := io.ReadAll(New([]string{secret}).Reader(io.MultiReader(strings.NewReader(secret[:cut]), strings.NewReader(secret[cut:])), true))
		if shown := strings.TrimRight(string(got), "*"); len(shown) > 3 || len(got) != len(secret) {
			t.Errorf("cut at %d: %s", cut, got)
		}
	}
}

func TestFramesThatCannotBeReadEndTheSocket(t *testing.T) {
	for _, frame := range []string{"\xc1\x03key", "\x81\x83\x00\x00\x00\x00key", "\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xffkey"} {
		var out bytes.Buffer
		if err := New([]string{"key"}).WebSocket(&out, strings.NewReader(frame)); err == nil || out.Len() > 0 {
			t.Errorf("%q gives %q, %v", frame, &out, err)
		}
	}
}
