package modelwire

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/paddock-sandbox/paddock/agent"
)

const (
	maxMessage = 1000
	// keyPiece is the shortest part of a key that is taken out of a message.
	keyPiece = 8
	maxWait  = 24 * time.Hour
)

// These are lists of phrases, in lower case, with '|' between them.
const (
	tooLongWords = "context_length_exceeded|exceeds the context window|maximum context length|" + // OpenAI, vLLM
		"prompt is too long|exceed context limit|request_too_large|" + // Anthropic
		"exceed_context_size|exceeds the available context size|context size has been exceeded|" + // llama.cpp
		"exceeded max context length|exceeds the context length|longer than the context length|" + // Ollama
		"longer than the maximum model length|context length is only" // vLLM
	quotaKinds     = "insufficient_quota|billing|spend_limit|usage_limit|credit_balance"
	temporaryKinds = "server_error|api_error|overloaded|rate_limit|timeout|unavailable|slow_down"
)

func mentions(text, phrases string) bool {
	text = strings.ToLower(text)
	for phrase := range strings.SplitSeq(phrases, "|") {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

// staleReasoning matches the refusal of reasoning that was made for another account, or
// after messages that have changed since.
var staleReasoning = regexp.MustCompile(`(?i)signature.* in .*thinking|thinking.* cannot be modified|encrypted.content`)

// ErrCut is the failure of a stream that ends before it says that it is complete.
var ErrCut error = &agent.ModelError{Err: errors.New("the model's reply broke off"), Temporary: true}

// Refusal is the failure of a reply that the model or a filter has declined to finish.
func Refusal(reason string) error {
	return fmt.Errorf("the model refused: %s", cmp.Or(reason, "it gave no reason"))
}

// Reported is the failure that an event of a stream describes.
func Reported(event string) error { return rejected(0, nil, []byte(event)) }

// lost is the failure of a connection. A caller's transport may give its own verdict.
func lost(err error) error {
	failure := &agent.ModelError{Err: fmt.Errorf("reach the model: %w", err), Temporary: true}
	if own, ok := errors.AsType[*agent.ModelError](err); ok {
		failure.Temporary = own.Temporary
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		failure.Temporary = false
	}
	return failure
}

// rejected interprets a server's complaint. The status is zero within a stream.
func rejected(status int, header http.Header, body []byte) *agent.ModelError {
	kind, message, code := complaint(body)
	status = cmp.Or(status, code)
	label := kind
	if status != 0 {
		label = strings.TrimSpace(fmt.Sprint(status, " ", kind))
	}
	failure := &agent.ModelError{Err: fmt.Errorf("the model's server failed (%s): %s", cmp.Or(label, "error"), cmp.Or(message, http.StatusText(status)))}
	switch {
	case mentions(kind, quotaKinds):
	case status == http.StatusRequestEntityTooLarge, status != http.StatusTooManyRequests && mentions(kind+" "+message, tooLongWords):
		failure.TooLong = true
	case header.Get("X-Should-Retry") == "false":
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests, status >= 500,
		status == 0 && (kind == "" || mentions(kind, temporaryKinds)):
		failure.Temporary, failure.RetryAfter = true, retryAfter(header)
	}
	return failure
}

// complaint reads an error in any of the servers' forms. Some give a status as its code.
func complaint(body []byte) (kind, message string, status int) {
	var fields map[string]any
	if json.Unmarshal(body, &fields) != nil {
		return "", string(body), 0
	}
	if inner, ok := fields["error"].(map[string]any); ok {
		fields = inner
	}
	if code, _ := fields["code"].(float64); code >= 400 && code < 600 {
		status = int(code)
	}
	text := func(name string) string {
		s, _ := fields[name].(string)
		return s
	}
	if kind = text("type"); kind == "error" || kind == text("code") {
		kind = ""
	}
	return strings.TrimSpace(kind + " " + text("code")), cmp.Or(text("message"), text("error"), text("detail"), string(body)), status
}

func retryAfter(header http.Header) time.Duration {
	seconds, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64)
	if seconds /= 1000; err != nil {
		seconds, _ = strconv.ParseFloat(header.Get("Retry-After"), 64)
		if when, err := http.ParseTime(header.Get("Retry-After")); err == nil {
			seconds = time.Until(when).Seconds()
		}
	}
	if seconds > 0 {
		return time.Duration(min(seconds, maxWait.Seconds()) * float64(time.Second))
	}
	return 0
}

// public returns err as a caller may see it: one short line, without the key.
func (e *Endpoint) public(err error) *agent.ModelError {
	var failure agent.ModelError
	if known, ok := errors.AsType[*agent.ModelError](err); ok {
		failure, err = *known, cmp.Or(known.Err, err)
	}
	text := err.Error()
	if len(text) > maxMessage {
		text = text[:maxMessage] + "…"
	}
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(without(e.key, text), ""), func(r rune) bool { return !unicode.IsPrint(r) }), " ")
	if failure.Err = err; text != err.Error() {
		failure.Err = errors.New(text)
	}
	return &failure
}

// without replaces the key in text. It goes by pieces, as a server may have shortened the
// key or escaped some of it.
func without(key, text string) string {
	if key == "" {
		return text
	}
	var out strings.Builder
	piece, hiddenTo := min(keyPiece, len(key)), 0
	for i := range len(text) {
		if i+piece <= len(text) && strings.Contains(key, text[i:i+piece]) {
			if i >= hiddenTo {
				out.WriteString("[key]")
			}
			hiddenTo = i + piece
		} else if i >= hiddenTo {
			out.WriteByte(text[i])
		}
	}
	return out.String()
}
