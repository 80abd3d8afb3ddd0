package channel

import (
	"encoding/base64"
	"encoding/json"
)

// Op is the kind of a stream's first frame, which holds the request.
type Op = Kind

// Each comment gives the request, and then what follows on the stream.
const (
	// OpExec: [Exec]. A reply once the program runs. Then input goes in as Data and
	// End, and output comes back as Data and Stderr, up to an [Exit].
	OpExec Op = 16 + iota
	// OpSignal: [Control].
	OpSignal
	// OpResize: [Control].
	OpResize
	// OpKill: [Control]. A reply once the whole tree is gone.
	OpKill
	// OpPause: a bool. It stops or continues the workload with signals.
	OpPause
	// OpDial: a port. After the reply the stream is the connection.
	OpDial
	// OpRead: [File]. A reply once the file is open, and then its Data.
	OpRead
	// OpWrite: [File] and its Data.
	OpWrite
	// OpStat: [File]. The reply is an [Info].
	OpStat
	// OpList: [File]. The replies are lists of [Info], of which the last is empty.
	OpList
	// OpMakeDir: [File].
	OpMakeDir
	// OpMove: [File].
	OpMove
	// OpRemove: [File].
	OpRemove
	// OpWatch: [File]. A reply once the watch is set, and then one for each [Event].
	OpWatch
	// OpPack: [File]. The tree comes back as Data.
	OpPack
	// OpUnpack: [File] and the tree as Data.
	OpUnpack
	// OpKillAll: nothing. A reply once no process of the workload is left.
	OpKillAll
)

// Text is a string that JSON carries byte for byte, as Linux's names need.
type Text string

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(t)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(text []byte) error {
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	*t = Text(raw)
	return err
}

// Texts is a list of strings that JSON carries byte for byte.
type Texts []string

// MarshalJSON implements json.Marshaler.
func (t Texts) MarshalJSON() ([]byte, error) {
	out := []byte{'['}
	for i, s := range t {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(base64.StdEncoding.AppendEncode(append(out, '"'), []byte(s)), '"')
	}
	return append(out, ']'), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Texts) UnmarshalJSON(data []byte) error {
	var raw [][]byte
	err := json.Unmarshal(data, &raw)
	*t = make(Texts, len(raw))
	for i, b := range raw {
		(*t)[i] = string(b)
	}
	return err
}

// Exec starts a command.
type Exec struct {
	// ID is chosen by the host, and is never used twice in a session.
	ID   uint32
	Args Texts
	// Env is added to the guest's own list. Later entries win.
	Env  Texts  `json:",omitempty"`
	Dir  Text   `json:",omitempty"`
	User string `json:",omitempty"`
	// Input gives the command a pipe to read, in place of /dev/null.
	Input bool `json:",omitempty"`
	// Cols and Rows, if set, give it a terminal.
	Cols uint16 `json:",omitempty"`
	Rows uint16 `json:",omitempty"`
}

// Exit is how a command ended. The other fields are set only if it failed.
type Exit struct {
	Code   int `json:",omitempty"`
	Signal int `json:",omitempty"`
	// DiskFull says that the sandbox's disk has no room.
	DiskFull bool `json:",omitempty"`
	// Crowded says that the processes are at a limit which the host cannot count.
	Crowded bool `json:",omitempty"`
	// OutOfMemory says that one was killed for want of memory, where the host cannot count that.
	OutOfMemory bool `json:",omitempty"`
}

// Control names a running command, and what to do to it.
type Control struct {
	ID         uint32
	Signal     int
	Cols, Rows uint16
}

// File is a request about an absolute path.
type File struct {
	Path Text
	To   Text `json:",omitempty"`
	// Mode is that of a written file. With zero, a file keeps its mode or gets 0644.
	Mode uint32 `json:",omitempty"`
	// Deep extends a removal or a watch to everything below.
	Deep bool `json:",omitempty"`
	// Follow makes a stat describe what a link leads to.
	Follow bool `json:",omitempty"`
	// Owner is as for [WithOwner].
	Owner *Owner `json:",omitempty"`
}

// Info describes a file.
type Info struct {
	Name     Text
	Size     int64
	Mode     uint32 // an fs.FileMode
	ModTime  int64  // in nanoseconds
	UID, GID uint32
	Target   Text `json:",omitempty"`
}

// Event is a change to a watched path.
type Event struct {
	Path Text
	Op   string
}
