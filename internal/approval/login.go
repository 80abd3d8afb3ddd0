package approval

import "github.com/paddock-sandbox/paddock/script"

const loginKind = "login"

// Login is the payload of an interruption that waits for a person to log in to a
// server. Its answer is read by [Verdict], and approves no call.
type Login struct {
	Kind   string `json:"kind"`
	Server string `json:"server"`
	URL    string `json:"url"`
}

// AskLogin returns the error that pauses a run for a login.
func AskLogin(server, url string) error { return script.Interrupt(Login{loginKind, server, url}) }

// AsLogin reports whether payload is a [Login].
func AsLogin(payload script.Value) (login Login, ok bool) {
	ok = payload.Decode(&login) == nil && login.Kind == loginKind
	return login, ok
}
