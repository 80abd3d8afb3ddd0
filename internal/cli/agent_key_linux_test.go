package cli_test

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

// Each search must find a decoy that looks like the key, and so could have found the key.
func TestTheModelsKeyStaysOutside(t *testing.T) {
	const prefix = "sk-modeltest-"
	// /usr is the host's own, and read-only.
	const search = `echo ` + prefix + `File | tee decoy >/tmp/decoy; echo ` + prefix + `System >/opt/decoy; env >env
		{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find / \( -path /proc -o -path /sys -o -path /dev -o -path /usr \) -prune -o -type f -exec cat {} +; } 2>/dev/null |
		grep -ao 'sk-modeltest[-][[:alnum:]]*' | sort -u | tee found`
	const fromServer = `const seen = JSON.stringify(await Promise.all(['OPENAI_API_KEY', 'ANTHROPIC_API_KEY', 'DECOY'].map(name => store.process({name}))))
		await sandbox.exec_command({cmd: "echo '" + seen + "' >seen"})`
	s := newAgentShell(t, modeltest.Responses, echoing(modeltest.Use("execute", map[string]any{"code": fromServer}), sh(search)), "--mcp", "mcp.json", "-e", "DECOY="+prefix+"Env")
	s.addStore("mcp.json")
	s.env = append(s.env, "DECOY="+prefix+"Server", "ANTHROPIC_API_KEY="+prefix+"Unused")
	e := s.agent(ending{}, "Look for the key.")
	keys := func(text string) string {
		all := regexp.MustCompile(prefix+`\w+`).FindAllString(text, -1)
		return strings.ReplaceAll(strings.Join(slices.Compact(slices.Sorted(slices.Values(all))), " "), prefix, "")
	}
	const decoys = "Env File Server System"
	shown := s.run("", "task", "show", s.name, "--steps", "--json")
	if got := keys(e.stdout); got != decoys || keys(e.stderr+shown.stdout+shown.stderr) != decoys {
		t.Errorf("the sandbox has %q, want %q: %+v\n%+v", got, decoys, e, shown)
	}

	var snapshots []struct{ ID string }
	if err := json.Unmarshal([]byte(s.says(0, "", "snapshot", "ls", "--json")), &snapshots); err != nil {
		t.Fatal(err)
	}
	var exported string
	for _, snapshot := range snapshots {
		exported += s.says(0, "", "snapshot", "export", snapshot.ID) + s.run("", "snapshot", "export", "--system", snapshot.ID).stdout
	}
	if got := keys(exported); got != decoys {
		t.Errorf("the snapshots have %q, want %q", got, decoys)
	}

	for _, dir := range []string{filepath.Join(s.dir, "store", "tasks"), s.dir, localtest.Config(t).Dir} {
		if found := testkit.FilesWith(dir, modeltest.Key); len(found) > 0 || len(testkit.FilesWith(dir, prefix+"File")) == 0 {
			t.Errorf("in %s the key is in %q, or the decoy is nowhere", dir, found)
		}
	}

	// The server quotes a key that it refuses.
	s.env = append(s.env, "OPENAI_API_KEY="+prefix+"Wrong5Zq8Xv2")
	if e := s.agent(ending{`"error"`, "401", 1}, "--json", "Again."); strings.Contains(e.stdout+e.stderr, "Wrong5Zq8Xv2") {
		t.Errorf("got %+v", e)
	}
}
