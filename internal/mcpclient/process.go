package mcpclient

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// process is a stdio server, and the [link] to it.
type process struct {
	stdin, stdout *os.File
	stderr        tail
	group         group

	exited chan struct{}
	state  *os.ProcessState // set before exited is closed

	stopOnce sync.Once
	forced   bool // stop had to signal it
}

func startProcess(config ServerConfig, base string) (*process, error) {
	cmd, err := command(config, base)
	if err != nil {
		return nil, err
	}
	// Unlike the pipes of exec, these can be read to their end after Wait.
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	if err != nil {
		stdin.Close()
		return nil, err
	}
	defer childOut.Close()

	p := &process{stdin: stdin, stdout: stdout, exited: make(chan struct{})}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = childIn, childOut, &p.stderr, grace
	started := make(chan error)
	go p.supervise(cmd, started)
	if err := <-started; err != nil {
		stdin.Close()
		stdout.Close()
		return nil, err
	}
	return p, nil
}

// supervise runs the process to its end, and takes its group along.
func (p *process) supervise(cmd *exec.Cmd, started chan<- error) {
	// Linux signals the child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.group.start(cmd)
	if started <- err; err != nil {
		return
	}
	_ = cmd.Wait() // the state says how it went
	p.group.kill()
	p.state = cmd.ProcessState
	close(p.exited)
	// A descendant that left the group may hold the pipe open.
	time.AfterFunc(4*grace, func() { p.stdout.Close() })
}

// stop follows MCP's order: the end of input, a request to end, and force.
func (p *process) stop() {
	p.stopOnce.Do(func() {
		p.stdin.Close()
		if p.forced = !briefly(p.exited); p.forced {
			if p.group.terminate(); !briefly(p.exited) {
				p.group.kill()
			}
		}
		<-p.exited
		p.stdout.Close()
	})
}

func (p *process) explain(err error) error {
	if !p.forced && p.state != nil && !p.state.Success() {
		err = fmt.Errorf("%w (%v)", err, p.state)
	}
	if text := p.stderr.String(); text != "" {
		err = fmt.Errorf("%w; its stderr ends with:\n%s", err, text)
	}
	return err
}

func command(config ServerConfig, base string) (*exec.Cmd, error) {
	dir := config.Cwd
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(base, dir)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	// Starting would blame the command for a missing folder.
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("cwd: %s is not a folder", dir)
	}
	cmd := exec.Command(locate(config, dir), config.Args...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		if runtime.GOOS == "windows" {
			entry = strings.ToUpper(entry)
		}
		return strings.HasPrefix(entry, "PADDOCK_")
	})
	for name, value := range config.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

// locate finds the command as the server would: from its folder, or on the PATH
// of its env. What is not there is left to our own PATH.
func locate(config ServerConfig, dir string) string {
	name := config.Command
	if filepath.IsAbs(name) {
		return name
	}
	if filepath.Base(name) != name {
		return filepath.Join(dir, name)
	}
	for _, folder := range filepath.SplitList(cmp.Or(config.Env["PATH"], config.Env["Path"])) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return name
}

// tail keeps the end of a stream. It may be read once the writing is over.
type tail struct{ end []byte }

const tailBytes = 2048

func (t *tail) Write(b []byte) (int, error) {
	t.end = append(t.end, b[max(len(b)-tailBytes, 0):]...)
	t.end = t.end[max(len(t.end)-tailBytes, 0):]
	return len(b), nil
}

// String leaves out what would control a terminal.
func (t *tail) String() string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, string(t.end)))
}
