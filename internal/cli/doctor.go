package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/script"
)

// finding is one line of the doctor's report.
type finding struct {
	Check  string `json:"check"`
	State  string `json:"state"`
	Detail string `json:"detail"`
}

const (
	stateOK      = "ok"
	stateLimited = "limited" // it works, with less than the docs promise
	stateFailed  = "failed"
)

// found is ok, or limited for a reason.
func found(check, fine, reason string) finding {
	if reason != "" {
		return finding{check, stateLimited, reason}
	}
	return finding{check, stateOK, fine}
}

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this machine can enforce, and how to mend what it cannot",
		Long:  "Run a script and a sandbox, and say what this machine can enforce. The status is 1 if either cannot run.",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array of {check, state, detail}")
	place := backendFlags(cmd)
	image := cmd.Flags().String("image", "", "try a sandbox of the image `REF`, in place of the default")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := place.settle(); err != nil {
			return err
		}
		findings := append([]finding{checkScripts(cmd.Context())}, checkSandboxes(cmd.Context(), place, *image)...)
		if place.kind == onLocal {
			findings = append(findings, checkSystem()...)
		}
		if asJSON {
			if err := printIndented(findings); err != nil {
				return failWith(exitFailed, err)
			}
		} else {
			for _, f := range findings {
				fmt.Printf("%-8s %-16s %s\n", f.State, f.Check, strings.ReplaceAll(approval.Inert(f.Detail), "\n", "\n"+strings.Repeat(" ", 26)))
			}
		}
		if slices.ContainsFunc(findings, func(f finding) bool { return f.State == stateFailed }) {
			return exitFailed
		}
		return nil
	}
	return cmd
}

func checkScripts(ctx context.Context) finding {
	const check = "scripts"
	h, err := newHost(ctx, script.Limits{}, false)
	if err == nil {
		defer h.close()
		_, err = h.runner.Run(ctx, script.Request{Source: "return 1"})
	}
	switch {
	case err != nil:
		return finding{check, stateFailed, err.Error()}
	case runtime.GOOS != "linux":
		return finding{check, stateLimited, "workers are separate processes, but this system has no system call filter for them"}
	}
	return finding{check, stateOK, "workers run under a seccomp filter"}
}

// isolation says what a sandbox that has started has.
var isolation = map[string]string{
	onLocal:      "namespaces, a private root, seccomp, Landlock and the firewall are in force, on the host's kernel",
	onDocker:     "each is a container with no network but the firewall",
	onKubernetes: "each is a pod with no way out but the firewall",
	onE2B:        "the service starts them, and is trusted to isolate them and to enforce the policy",
}

// checkSandboxes reports on a real one, so that it cannot differ from what exec gets.
func checkSandboxes(ctx context.Context, place *backendOptions, image string) (findings []finding) {
	const check = "sandboxes"
	err := withBackend(ctx, []sandboxPart{place}, func(s *session) error {
		s.config.Image = image
		if err := s.open(ctx); err != nil {
			return err
		}
		res, err := s.Run(ctx, sandbox.Shell(`for p in python3 node sqlite3 duckdb; do command -v $p >/dev/null && echo $p; done; true`))
		if err != nil {
			return err
		}
		findings = append(findings, finding{check, stateOK, isolation[place.kind]})
		for _, limit := range []sandbox.Limit{sandbox.LimitMemory, sandbox.LimitCPUs, sandbox.LimitProcesses, sandbox.LimitDisk} {
			var reason string
			if i := slices.IndexFunc(s.Unenforced(), func(u sandbox.Unenforced) bool { return u.Limit == limit }); i >= 0 {
				reason = "not enforced: " + s.Unenforced()[i].Reason
			}
			findings = append(findings, found(string(limit)+" limit", "enforced", reason))
		}
		programs, lacking := strings.Fields(string(res.Stdout)), ""
		for _, name := range []string{"python3", "node"} {
			if !slices.Contains(programs, name) {
				lacking = strings.TrimPrefix(lacking+" or "+name, " or ")
			}
		}
		if lacking != "" && (place.kind != onLocal || image != "") {
			lacking = "the image has no " + lacking + ": use another --image"
		} else if lacking != "" {
			lacking = "the host's /usr has no " + lacking + ": install the system's package, or use --image"
		}
		findings = append(findings, found("interpreters", "sandboxes have "+strings.Join(programs, ", "), lacking))
		return nil
	})
	if errors.Is(err, errors.ErrUnsupported) && place.kind == onLocal {
		return []finding{{check, stateLimited, err.Error()}}
	} else if err != nil {
		return []finding{{check, stateFailed, err.Error()}}
	}
	return findings
}
