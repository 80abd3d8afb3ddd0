package cli

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/seal"
	"github.com/paddock-sandbox/paddock/script"
)

const handlePrefix = "remote1."

// handle stands for one pause of a run on a server, in the place of a continuation. It
// grants nothing, and names no server, so a stranger's cannot lead the key astray.
type handle struct {
	Run string `json:"run"`
	// Open are the ids of the pause's interruptions, which no later pause has all of.
	Open []string `json:"open"`
	Logs int      `json:"logs"`
	// Note is a runNote. It names programs to start, so it is sealed with this machine's key.
	Note []byte `json:"note,omitempty"`
}

// runNote is what only the client knows of a run: its MCP servers, and the rules as they were given.
type runNote struct {
	Labels []string `json:"labels"`
	Rules  []string `json:"rules"`
}

func noteKeys() (*seal.Keyring, error) {
	dir, err := home.Dir()
	if err != nil {
		return nil, err
	}
	keys, err := home.Keys(filepath.Join(dir, "keys"))
	if err != nil {
		return nil, err
	}
	return seal.NewKeyring(keys)
}

func (h handle) purpose() string { return "remote run " + h.Run }

func openIDs(run api.Run) (ids []string) {
	for _, in := range run.Interruptions {
		ids = append(ids, in.ID)
	}
	return ids
}

func newHandle(run api.Run, note runNote) string {
	h := handle{Run: run.RunID, Open: openIDs(run), Logs: len(run.Logs)}
	if len(note.Labels) > 0 {
		keys, err := noteKeys()
		if plain, _ := json.Marshal(note); err == nil { // text always encodes
			h.Note, err = keys.Seal(plain, h.purpose())
		}
		if err != nil {
			warn("resume will need --mcp again: %v", err)
		}
	}
	text, _ := json.Marshal(h)
	return handlePrefix + base64.RawURLEncoding.EncodeToString(text)
}

func parseHandle(token string) (h handle, err error) {
	encoded, ok := strings.CutPrefix(token, handlePrefix)
	if !ok {
		return h, errors.New("the continuation is not that of a run on a server: resume it without --server and PADDOCK_URL")
	}
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(text, &h) != nil || !home.IsRunID(h.Run) || len(h.Open) == 0 {
		return h, errors.New("the continuation is malformed")
	}
	return h, nil
}

// note is false for one from another machine, or that was changed.
func (h handle) note() (note runNote, ok bool) {
	keys, err := noteKeys()
	if err != nil {
		return note, false
	}
	plain, err := keys.Open(h.Note, h.purpose())
	return note, err == nil && json.Unmarshal(plain, &note) == nil
}

// spent reports whether the run has gone on since the handle's pause.
func (h handle) spent(run api.Run) bool {
	return run.Status != string(script.StatusInterrupted) || !slices.Equal(h.Open, openIDs(run))
}
