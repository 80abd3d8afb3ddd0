package e2bwire

// ProcessService is the path below which the RPCs on processes lie.
const ProcessService = "/process.Process/"

// Empty is a message without fields.
type Empty struct{}

// ProcessConfig is a program to run.
type ProcessConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

// PTY is a terminal.
type PTY struct {
	Size struct {
		Cols int `json:"cols"`
		Rows int `json:"rows"`
	} `json:"size"`
}

// Start is the request of Start. Without Stdin, the input is open.
type Start struct {
	Process ProcessConfig `json:"process"`
	PTY     *PTY          `json:"pty,omitempty"`
	Tag     string        `json:"tag,omitempty"`
	Stdin   *bool         `json:"stdin,omitempty"`
}

// Selector names a process in one of two ways.
type Selector struct {
	PID uint32 `json:"pid,omitempty"`
	Tag string `json:"tag,omitempty"`
}

// Control is the request of Connect and CloseStdin, and with one more field that
// of SendInput, SendSignal and Update.
type Control struct {
	Process Selector `json:"process"`
	Input   Input    `json:"input,omitzero"`
	Signal  string   `json:"signal,omitempty"`
	PTY     *PTY     `json:"pty,omitempty"`
}

// The signals.
const (
	SignalTerm = "SIGNAL_SIGTERM"
	SignalKill = "SIGNAL_SIGKILL"
)

// Input has one field set.
type Input struct {
	Stdin []byte `json:"stdin,omitempty"`
	PTY   []byte `json:"pty,omitempty"`
}

// StreamedInput is a message of StreamInput. The first names the process, and later ones
// have its input, or nothing.
type StreamedInput struct {
	Start *Control `json:"start,omitempty"`
	Data  *Control `json:"data,omitempty"`
}

// ProcessList is the answer of List.
type ProcessList struct {
	Processes []ProcessInfo `json:"processes,omitempty"`
}

// ProcessInfo describes a running process.
type ProcessInfo struct {
	Selector
	Config ProcessConfig `json:"config"`
}

// ProcessMessage is a message in the answer of Start and Connect.
type ProcessMessage struct {
	Event ProcessEvent `json:"event"`
}

// ProcessEvent has one field set.
type ProcessEvent struct {
	Start     *Selector `json:"start,omitempty"`
	Data      *Output   `json:"data,omitempty"`
	End       *End      `json:"end,omitempty"`
	Keepalive *Empty    `json:"keepalive,omitempty"`
}

// Output has one field set.
type Output struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	PTY    []byte `json:"pty,omitempty"`
}

// End is how a process ended. After a signal, ExitCode is -1 and Exited is false.
type End struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}
