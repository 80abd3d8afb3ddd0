package modeltest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

const (
	user      = "user"
	assistant = "assistant"
)

var identifier = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// check applies the rules that the protocols share.
func (r *Request) check() error {
	if r.Model == "" {
		return errors.New("no model")
	} else if len(r.Messages)%2 == 0 {
		return errors.New("the user must have the first message and the last")
	}
	var open []Call
	used := map[string]bool{}
	for i, m := range r.Messages {
		if want := []string{user, assistant}[i%2]; m.Role != want {
			return fmt.Errorf("message %d is the %s's, and not the %s's", i, m.Role, want)
		} else if !slices.EqualFunc(open, m.Results, func(c Call, r Result) bool { return c.ID == r.CallID }) {
			return fmt.Errorf("message %d has the results %v for the calls %v", i, m.Results, open)
		} else if m.Role == user && (len(m.Calls) > 0 || m.Reasoning != "") {
			return fmt.Errorf("message %d is the user's, and has calls or reasoning", i)
		}
		for _, call := range m.Calls {
			if used[call.ID] || !identifier.MatchString(call.ID) || !identifier.MatchString(call.Name) {
				return fmt.Errorf("the call %q of %q is repeated or badly named", call.ID, call.Name)
			} else if strings.HasSuffix(call.ID, r.reasonedMark()) && m.Reasoning == "" {
				return fmt.Errorf("the call %s came back without its reasoning", call.ID)
			}
			used[call.ID] = true
		}
		open = m.Calls
	}
	return nil
}

// sign binds reasoning to the protocol and the model.
func (r *Request) sign(reasoning string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(r.Protocol+"\x00"+r.Model+"\x00"+reasoning)))
}

// reasonedMark ends the id of a call that this model made after reasoning.
func (r *Request) reasonedMark() string { return "_r" + r.sign("")[:6] }

// turnOf returns the last message if it is the role's, and otherwise begins one.
func (r *Request) turnOf(role string) *Message {
	if len(r.Messages) == 0 || r.Last().Role != role {
		r.Messages = append(r.Messages, Message{Role: role})
	}
	return &r.Messages[len(r.Messages)-1]
}

func (r *Request) addTool(name string, schema json.RawMessage) error {
	var s struct{ Type string }
	if json.Unmarshal(schema, &s) != nil || s.Type != "object" {
		return fmt.Errorf("the schema of %q is not that of an object", name)
	} else if !identifier.MatchString(name) || slices.Contains(r.Tools, name) {
		return fmt.Errorf("the tool %q is repeated or badly named", name)
	}
	r.Tools = append(r.Tools, name)
	return nil
}

func (m *Message) addImage(mimeType, encoded string) error {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return err
	} else if found := http.DetectContentType(data); found != mimeType {
		return fmt.Errorf("an image of type %q holds %s", mimeType, found)
	}
	m.Images = append(m.Images, Image{MIMEType: mimeType, Data: data})
	return nil
}

func (m *Message) addImageURL(url string) error {
	kind, encoded, _ := strings.Cut(url, ";base64,")
	mimeType, ok := strings.CutPrefix(kind, "data:")
	if !ok {
		return errors.New("an image is not a data URL")
	}
	return m.addImage(mimeType, encoded)
}

func isObject(text []byte) bool {
	return json.Valid(text) && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
}

// parts is content, for which a string stands for one part of type "text".
type parts[T any] []T

func (p *parts[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, `[{"type":"text","text":%s}]`, data)
	}
	return json.Unmarshal(data, (*[]T)(p))
}
