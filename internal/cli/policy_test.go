package cli_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
)

const examplePolicy = `
allow:
  db.test: []
  api.test:
    - match: {method: [POST], headers: [{key: {exact: x-team}}]}
      ask: true
      transform: [{headers: {Authorization: "Bearer ${secret:KEY}", X-Api-Key: hunter2-hunter2}}]
    - response: {statusCode: 403}
`

func TestPolicyCheckAndExplain(t *testing.T) {
	s := newShell(t)
	s.write("p.yaml", inUTF16(examplePolicy))
	s.write("bad.json", "{\n  \"allow\": [\"api*.test\"]\n}")
	for _, c := range []struct {
		args string
		want ending // each text need only be contained
	}{
		{"check p.yaml", ending{"valid. It needs --secret KEY", "X-Api-Key is stored with the policy", 0}},
		{"check --json p.yaml", ending{`"X-Api-Key": "<redacted>"`, "", 0}},
		{"check bad.json", ending{"", "bad.json: line 2, column 13: allow[0]: * must be a whole label", 1}},
		{"explain p.yaml https://api.test/x -X POST -H x-team:a", ending{"ask, then transform: the request matches a rule (rule-matched)\n         by allow[\"api.test\"][0]\n         sets Authorization", "", 0}},
		{"explain p.yaml api.test/x", ending{"https    respond", "", 1}},
		{"explain p.yaml https://evil.test --json", ending{`"protocol": "dns"`, "", 1}},
		{"explain p.yaml postgres://user@db.test/app", ending{"postgres allow", "", 0}},
		{"explain p.yaml tcp://db.test:22", ending{"protocol-not-allowed", "", 1}},
		{"explain p.yaml http://169.254.169.254/", ending{"restricted-address", "", 1}},
		{"explain p.yaml tcp://db.test", ending{"", "needs a port", 2}},
		{"explain p.yaml ftp://db.test", ending{"", "must start with", 2}},
		{"explain bad.json a.test", ending{"", "line 2", 2}},
		{"chekc p.yaml", ending{"", "unknown command", 2}},
	} {
		got := s.run("", append([]string{"policy"}, strings.Fields(c.args)...)...)
		if got.status != c.want.status || !strings.Contains(got.stdout, c.want.stdout) || !strings.Contains(got.stderr, c.want.stderr) || strings.Contains(got.stdout+got.stderr, "hunter2") {
			t.Errorf("%s: %+v, want %+v", c.args, got, c.want)
		}
	}
}

func TestPolicyDraft(t *testing.T) {
	policy, err := egress.ParsePolicy([]byte(`{allow: {used.test: [], "git.test:22": [], api.test: [{transform: []}]}, deny: [bad.test]}`))
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	for _, r := range []egress.Request{
		{Protocol: "dns", Host: "used.test"}, {Protocol: "tls", Host: "used.test", Port: 443}, {Protocol: "dns", Host: "wanted.test"},
		{Protocol: "dns", Host: "git.test"}, {Protocol: "tcp", Host: "git.test", Port: 22}, {Protocol: "dns", Host: "git.test"},
		{Protocol: "https", Host: "api.test", Port: 443, Path: "/"}, {Protocol: "tcp", Host: "9.9.9.9", Port: 22},
		{Protocol: "dns", Host: "bad.test"}, {Protocol: "dns", Host: "*"}, {Protocol: "http", Host: "169.254.169.254", Port: 80},
	} {
		line, _ := json.Marshal(egress.Record{Version: egress.RecordVersion, Protocol: r.Protocol, Host: r.Host, Port: r.Port, Decision: policy.Decide(r)})
		log.WriteString(string(line) + "\r\n")
	}
	s := newShell(t)
	const full = `{"allow":["api.test","git.test:22","used.test","wanted.test"],"subnets":{"allow":["9.9.9.9/32"]}}`
	for _, c := range []struct {
		log, flag string
		want      ending
	}{
		{log.String(), "--", ending{full, "api.test had rules", 0}},
		{inUTF16(log.String()), "--", ending{full, "refused of bad.test", 0}},
		{log.String() + `{"version":1,"ti`, "--", ending{full, "cut short", 0}},
		{log.String(), "--allowed-only", ending{`{"allow":["api.test","git.test:22","used.test"]}`, "wanted.test", 0}},
		{"", "--", ending{`{"allow":[]}`, "", 0}},
		{log.String() + "junk\n" + log.String(), "--", ending{"", "line 12 is not an audit record", 1}},
		{`{"version":2,"action":"allow"}`, "--", ending{"", "version 2", 1}},
	} {
		got := s.run(c.log, "policy", "draft", c.flag, "-")
		if got.status != c.want.status || strings.Join(strings.Fields(got.stdout), "") != c.want.stdout || !strings.Contains(got.stderr, c.want.stderr) {
			t.Errorf("%+v, want %+v", got, c.want)
		}
	}
}
