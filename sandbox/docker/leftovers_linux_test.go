package docker_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
)

// ownerVariable makes the test binary the owner of sandboxes, with an [ownerJob].
const ownerVariable = "PADDOCK_TEST_OWNER"

type ownerJob struct {
	Config docker.Config
	Name   string
}

// own opens three sandboxes, says so, and waits to be killed.
func own(text string) {
	check := func(err error) {
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
	var job ownerJob
	check(json.Unmarshal([]byte(text), &job))
	b, err := docker.New(job.Config)
	check(err)
	ctx := context.Background()
	for i, c := range []sandbox.Config{{}, {Home: "/home/user"}, {Name: job.Name}} {
		sb, err := sandbox.Open(ctx, b, c)
		check(err)
		_, err = sb.Run(ctx, sandbox.Shell("echo work > file; echo tool > ~/tool; sleep 70010 >/dev/null 2>&1 &"))
		if check(err); i == 0 {
			check(sb.Pause(ctx))
		}
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

// inventory lists containers and volumes, but for the shared copies of the guest.
func inventory(t *testing.T) string {
	all := strings.Fields(cli(t, "ps", "--all", "--format", "{{.Names}}") + "\n" + cli(t, "volume", "ls", "--quiet"))
	slices.Sort(all)
	return strings.Join(slices.DeleteFunc(all, func(name string) bool { return strings.HasPrefix(name, "paddock-guest-") }), " ")
}

// leavesNothing checks, at the end of a test that runs alone, that the engine has nothing new.
func leavesNothing(t *testing.T) {
	before := inventory(t)
	// The engine's own removal of a container ends with its volumes, after the container is gone.
	t.Cleanup(func() { testkit.Eventually(t, "nothing is left", func() bool { return inventory(t) == before }) })
}

func TestLeftoversOfAKilledOwner(t *testing.T) {
	before := inventory(t)
	job := ownerJob{docker.Config{Host: rig.Docker(t).Host, Image: rig.Busybox, Dir: t.TempDir()}, "kept"}
	text, err := json.Marshal(job)
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	owner := exec.CommandContext(t.Context(), self)
	owner.Env = append(os.Environ(), ownerVariable+"="+string(text))
	_, err = owner.StdinPipe()
	must(t, err)
	output, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "ready\n" {
		t.Fatal(line)
	}
	equal(t, "running containers", fmt.Sprint(len(strings.Fields(cli(t, "ps", "--quiet")))), "3")
	heir := backend(t, job.Config)
	failsSaying(t, sandbox.Remove(t.Context(), heir, job.Name, sandbox.RemoveOptions{}), "in use")
	must(t, owner.Process.Kill())
	_ = owner.Wait()
	testkit.Eventually(t, "no container runs", func() bool { return cli(t, "ps", "--quiet") == "" })

	sb := open(t, heir, sandbox.Config{Name: job.Name, Existing: true, Limits: sandbox.Limits{Processes: 100}})
	equal(t, "the named sandbox, with its new limit", sh(t, sb, "cat file ~/tool /sys/fs/cgroup/pids/pids.max; ! pidof sleep"), "work\ntool\n148")
	must(t, sb.Destroy(t.Context()))
	testkit.Eventually(t, "nothing is left", func() bool { return inventory(t) == before })
}

func TestLeftoversOfClosingAndGivingUp(t *testing.T) {
	leavesNothing(t)
	b := backend(t, docker.Config{Image: rig.Busybox})
	// The start is given up ever later, until one gets through.
	for patience := 10 * time.Millisecond; ; patience += patience / 2 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		_, err := sandbox.Open(ctx, b, sandbox.Config{Home: "/home/user"})
		expired := ctx.Err() != nil
		if cancel(); err == nil {
			break // the back end closes it
		} else if !expired {
			t.Fatal(err)
		}
	}
}

func TestSweepSparesWhatIsYoungKeptOrRunning(t *testing.T) {
	leavesNothing(t)
	b := backend(t, docker.Config{Image: rig.Busybox})
	sb := open(t, b, sandbox.Config{})
	for _, label := range []string{"paddock.kind=kept", "other=disposable"} {
		defer cli(t, "rm", cli(t, "create", "--label", label, rig.Busybox))
	}
	spared := inventory(t)
	cli(t, "create", "--label", "paddock.kind=disposable", "--volume", "/workspace", rig.Busybox)
	all := inventory(t)
	must(t, b.Sweep(t.Context(), time.Now().Add(-time.Hour)))
	equal(t, "while it is young", inventory(t), all)
	must(t, b.Sweep(t.Context(), time.Now().Add(time.Hour)))
	equal(t, "once it is old", inventory(t), spared)
	sh(t, sb, "true")
}

func TestContainerThatIsKilled(t *testing.T) {
	leavesNothing(t)
	sb, err := sandbox.Open(t.Context(), backend(t, docker.Config{Image: rig.Busybox}), sandbox.Config{})
	must(t, err)
	cli(t, "kill", cli(t, "ps", "--quiet"))
	<-sb.Done()
	failsSaying(t, sb.Err(), "container has ended")
	_ = sb.Close()
}

func TestNamedSandbox(t *testing.T) {
	leavesNothing(t)
	config, named := docker.Config{Image: rig.Busybox, Dir: t.TempDir()}, sandbox.Config{Name: "named"}
	b := backend(t, config)
	visit := func(b *docker.Backend, script string) string {
		t.Helper()
		sb := open(t, b, named)
		defer func() { must(t, sb.Close()) }()
		return sh(t, sb, script)
	}
	visit(b, "echo work > file; echo tool > ~/tool")

	config.GuestImage = fullGuest(t)
	equal(t, "with another guest", visit(backend(t, config), "cat ~/tool; /.paddock/paddock --help | grep -c '^ *serve'"), "tool\n1")
	equal(t, "with the first again", visit(b, "/.paddock/paddock 2>&1 | cut -c-13"), "paddock-guest")

	config.Root = true
	failsSaying(t, refusal(t, backend(t, config), named), "not root")

	cli(t, "rm", "--volumes", cli(t, "ps", "--all", "--quiet", "--filter", "label=paddock.kind=kept", "--latest"))
	equal(t, "once its container is removed", visit(b, "cat file; ! test -e ~/tool"), "work")
	must(t, sandbox.Remove(t.Context(), b, named.Name, sandbox.RemoveOptions{}))
}
