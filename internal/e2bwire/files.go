package e2bwire

import (
	"crypto/sha256"
	"encoding/base64"
	"time"
)

// FileService is the path below which the RPCs on files lie.
const FileService = "/filesystem.Filesystem/"

// Path is the request of Stat, MakeDir and Remove, with Depth that of ListDir, and with
// Recursive that of WatchDir and CreateWatcher.
type Path struct {
	Path      string `json:"path"`
	Depth     uint32 `json:"depth,omitempty"`
	Recursive bool   `json:"recursive,omitempty"`
}

// Move is the request of Move.
type Move struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

// The types of an [Entry].
const (
	TypeFile   = "FILE_TYPE_FILE"
	TypeFolder = "FILE_TYPE_DIRECTORY"
)

// Entry describes a file.
type Entry struct {
	Name          string    `json:"name"`
	Type          string    `json:"type,omitempty"`
	Path          string    `json:"path"`
	Size          int64     `json:"size,string"`
	Mode          uint32    `json:"mode"`
	Permissions   string    `json:"permissions"`
	Owner         string    `json:"owner"`
	Group         string    `json:"group"`
	ModifiedTime  time.Time `json:"modifiedTime"`
	SymlinkTarget string    `json:"symlinkTarget,omitempty"`
	IsSymlink     bool      `json:"isSymlink,omitempty"`
}

// OneEntry is the answer of Stat, MakeDir and Move.
type OneEntry struct {
	Entry Entry `json:"entry"`
}

// Entries is the answer of ListDir.
type Entries struct {
	Entries []Entry `json:"entries,omitempty"`
}

// FileEvent is a change. Its name is relative to the watched folder, and its type is
// EVENT_TYPE_ and then CREATE, WRITE, REMOVE, RENAME or CHMOD.
type FileEvent struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// WatchMessage is a message in the answer of WatchDir, with one field set.
type WatchMessage struct {
	Start      *Empty     `json:"start,omitempty"`
	Filesystem *FileEvent `json:"filesystem,omitempty"`
	Keepalive  *Empty     `json:"keepalive,omitempty"`
}

// Watcher is the answer of CreateWatcher, and the request of GetWatcherEvents and RemoveWatcher.
type Watcher struct {
	WatcherID string `json:"watcherId"`
}

// FileEvents is the answer of GetWatcherEvents.
type FileEvents struct {
	Events []FileEvent `json:"events,omitempty"`
}

// Written describes a file in the answer to an upload.
type Written struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Path string `json:"path"`
}

// Signature returns what stands for the access token in a file's URL. The operation is
// read or write. User and expiry are as in the URL, and may be empty.
func Signature(path, operation, user, token, expiry string) string {
	text := path + ":" + operation + ":" + user + ":" + token
	if expiry != "" {
		text += ":" + expiry
	}
	sum := sha256.Sum256([]byte(text))
	return "v1_" + base64.RawStdEncoding.EncodeToString(sum[:])
}
