package mcpserver

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const pay = `return bank.pay({cents: 1})`

// logIn runs a program through its pause for a login.
func (m model) logIn(code string) string {
	m.t.Helper()
	reply := m.execute(code)
	id := parkedID(m.t, reply)
	browse(m.t, anyURL.FindString(reply), 200)
	return m.pickUp(id)
}

func TestLoginBeforeToolsAreListed(t *testing.T) {
	for code, outcome := range map[string]string{
		pay: "payment 1", `return bank['pay']({cents: 'x'})`: "TypeError", `return bank.login()`: "Logged in", `return bank.guess()`: "no such tool",
	} {
		m := newAuthority(t).site().serve(nil)
		want(t, m.search("bank"), "login(", "only after a login: bank")
		want(t, m.logIn(code), outcome)
		want(t, m.search("pay"), "cents")
	}
}

func TestTokensAreKeptRefreshedAndBound(t *testing.T) {
	a := newAuthority(t)
	a.with(func() { a.public = true })
	s := a.site()
	m := s.serve(nil)
	want(t, m.logIn(pay), "payment 1")
	files, _ := filepath.Glob(filepath.Join(s.dir, "home", "logins", "*"))
	if len(files) != 1 {
		t.Fatalf("got %q", files)
	}
	info, err := os.Stat(files[0])
	check(t, err)
	data, _ := os.ReadFile(files[0])
	if want(t, string(data), `"version":1`); os.PathSeparator == '/' && info.Mode().Perm() != 0o600 {
		t.Errorf("the tokens have the mode %v", info.Mode())
	}
	want(t, s.serve(nil).execute(pay), "payment 2")

	// An expired token is refreshed without being tried.
	check(t, os.WriteFile(files[0], regexp.MustCompile(`"expiry":"\d+`).ReplaceAll(data, []byte(`"expiry":"2001`)), 0o600))
	want(t, m.execute(`return bank.meddle()`), "refused")

	a.with(func() { clear(a.access) })
	want(t, m.execute(`return (await Promise.all([1, 2, 3, 4].map(cents => bank.pay({cents})))).sort()`), "payment 3", "payment 6")
	a.with(func() {
		if a.refreshes != 2 {
			t.Errorf("%d refreshes", a.refreshes)
		}
		clear(a.access)
		a.down = true
	})
	want(t, m.execute(pay), "error: ", "the call was not made")
	a.with(func() { a.down = false })
	want(t, m.execute(pay), "payment 7")
	a.with(func() { clear(a.access); clear(a.refresh) })
	want(t, m.logIn(pay), "payment 8")

	other := newBackend(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "" {
			t.Error("another server got the token")
		}
		return true
	})
	s.configure(object{"bank": object{"url": other.URL + "/mcp?key=hush"}})
	want(t, s.serve(nil).execute(pay), "payment 1")
}

func TestLoginByElicitationIsNoApproval(t *testing.T) {
	a := newAuthority(t)
	var willing atomic.Bool
	var forms atomic.Int32
	options := asking(func(p *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		switch {
		case p.Mode != "url":
			forms.Add(1)
			return accept(true)
		case !willing.Load():
			return &mcp.ElicitResult{Action: "decline"}, nil
		}
		browse(t, p.URL, 200)
		return &mcp.ElicitResult{Action: "accept"}, nil
	})
	options.Capabilities = &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{
		Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{},
	}}
	m := a.site().serve(options, "--ask", "bank.pay")
	want(t, m.execute(pay), "DeniedError", "login to bank was declined")
	willing.Store(true)
	if want(t, m.execute(pay), "payment 1"); forms.Load() != 1 {
		t.Errorf("%d approvals were asked for", forms.Load())
	}
}

func TestLoginSurvivesARestartAndApprovesNothing(t *testing.T) {
	a := newAuthority(t)
	s := a.site()
	m := s.serve(nil, "--ask", "bank.pay")
	reply := m.execute(pay)
	id := parkedID(t, reply)
	check(t, m.Close())
	m = s.serve(nil)
	want(t, m.pickUp(id), anyURL.FindString(reply))
	browse(t, anyURL.FindString(reply), 200)
	if want(t, m.pickUp(id), "wait for the user's approval"); a.bank.paid.Load() != 0 {
		t.Error("a login approved a call")
	}
	s.cli(0, "resume", id, "--approve", "all")
	want(t, m.pickUp(id), "payment 1")
}

func TestForgedRedirects(t *testing.T) {
	a := newAuthority(t)
	m := a.site().serve(nil)
	reply := m.execute(pay)
	id := parkedID(t, reply)
	for _, forged := range []string{"&code=x&iss=https://other.example", "&code=x", "&error=access_denied&iss=" + a.URL, "&code=x&iss=" + a.URL} {
		address := anyURL.FindString(reply)
		login, err := url.Parse(address)
		check(t, err)
		callback := login.Query().Get("redirect_uri") + "?state="
		browse(t, callback+"wrong&code=x&iss="+a.URL, 400)
		want(t, m.pickUp(id), address)
		browse(t, callback+login.Query().Get("state")+forged, 400)
		if reply = m.pickUp(id); anyURL.FindString(reply) == address {
			t.Errorf("the login outlived %q", forged)
		}
	}
	browse(t, anyURL.FindString(reply), 200)
	want(t, m.pickUp(id), "payment 1")
}

func TestUnsafeLoginsAreNotShown(t *testing.T) {
	a := newAuthority(t)
	s := a.site()
	for _, metadata := range []object{
		{"authorization_endpoint": "http://login.example/"}, {"authorization_endpoint": "javascript:alert(1)"},
		{"authorization_endpoint": "file://localhost/login.example"}, {"authorization_endpoint": "https://bank.example@login.example/"},
		{"code_challenge_methods_supported": []string{"plain"}}, {"registration_endpoint": ""},
	} {
		a.with(func() { a.metadata = metadata })
		stdout, stderr := s.cli(1, "run", "--json", "--mcp", "mcp.json", "-e", pay)
		want(t, stdout, "needs a login that cannot be started")
		if want(t, stderr, `no login to "bank"`); anyURL.MatchString(stdout) {
			t.Errorf("%v: got %s", metadata, stdout)
		}
	}
}

func TestLoginFromTheCommandLine(t *testing.T) {
	s := newAuthority(t).site()
	stdout, stderr := s.cli(3, "run", "--mcp", "mcp.json", "-e", pay)
	var paused struct {
		Interruptions []struct {
			Payload struct{ Kind, Server, URL string }
		}
	}
	check(t, json.Unmarshal([]byte(stdout), &paused))
	login := paused.Interruptions[0].Payload
	if want(t, stderr, login.URL); login.Kind != "login" || login.Server != "bank" {
		t.Errorf("got %+v", login)
	}
	check(t, os.WriteFile(filepath.Join(s.dir, "paused.json"), []byte(stdout), 0o600))

	var out bytes.Buffer
	resume := s.command("paddock", "resume", "paused.json", "--json")
	resume.Stdout = &out
	if shown := s.start(resume); shown != login.URL {
		t.Errorf("resume shows %s", shown)
	}
	browse(t, login.URL, 200)
	check(t, resume.Wait())
	if want(t, out.String(), "payment 1"); bytes.Contains(append(out.Bytes(), stdout+stderr...), []byte("hush")) {
		t.Errorf("a secret is in:\n%s%s%s", &out, stdout, stderr)
	}
}

func TestLoginLapsesDuringAPause(t *testing.T) {
	a := newAuthority(t)
	s := a.site()
	m := s.serve(nil, "--ask", "bank.pay")
	m.logIn(`await bank.login()`)
	id := parkedID(t, m.execute(`await bank.meddle(); `+pay))
	a.with(func() { clear(a.access); clear(a.refresh) })
	s.cli(3, "resume", id, "--approve", "all")
	browse(t, anyURL.FindString(m.pickUp(id)), 200)
	want(t, m.pickUp(id), "payment 1")
}
