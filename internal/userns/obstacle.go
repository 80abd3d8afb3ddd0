package userns

import (
	"fmt"
	"os"
	"strings"
)

func readFile(path string) string {
	data, _ := os.ReadFile(path) // a setting that is missing is no obstacle
	return string(data)
}

// Obstacle names the setting of this machine that most likely keeps program from
// making a sandbox, and how to change it. It is empty if there is none.
func Obstacle(program string) string { return obstacle(readFile, os.Geteuid(), program) }

func obstacle(read func(path string) string, uid int, program string) string {
	is := func(name, value string) bool { return strings.TrimSpace(read("/proc/sys/"+name)) == value }
	switch {
	case is("user/max_user_namespaces", "0"):
		return "user namespaces are switched off: sudo sysctl user.max_user_namespaces=16384"
	case uid != 0 && is("kernel/unprivileged_userns_clone", "0"):
		return "user namespaces are for root only: sudo sysctl kernel.unprivileged_userns_clone=1"
	case uid != 0 && is("kernel/apparmor_restrict_unprivileged_userns", "1"):
		return fmt.Sprintf("AppArmor restricts user namespaces, as on Ubuntu 24.04. To exempt Paddock, save this as /etc/apparmor.d/paddock:\n"+
			"  abi <abi/4.0>,\n  profile paddock %q flags=(unconfined) { userns, }\n"+
			"and run: sudo apparmor_parser -r /etc/apparmor.d/paddock", program)
	case strings.Contains(read("/proc/self/status"), "Seccomp:\t2") || strings.Contains(read("/proc/self/mountinfo"), " /proc/sys "):
		return "this looks like a container, whose seccomp filter or masked /proc forbids a sandbox inside it. For Docker: " +
			"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	}
	return ""
}

// StartError is a failure of the guest's program, as opposed to the work that it was given.
type StartError struct{ Err error }

func (e *StartError) Error() string { return e.Err.Error() }
func (e *StartError) Unwrap() error { return e.Err }
