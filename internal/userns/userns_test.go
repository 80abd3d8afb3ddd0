package userns

import (
	"strings"
	"testing"
)

func TestRootsRangeLeavesOutRoot(t *testing.T) {
	for idMap, want := range map[string]int{
		"         0          0 4294967295\n": rootRange,
		"0 1000 1\n1 100000 65536\n":         1, // a rootless container
		"0 100000 1000000\n":                 1000000 - RangeSize,
		"0 100000 65536\n":                   0,
		"0 1000 1\n":                         0,
		"":                                   0,
	} {
		if got, err := rangeForRoot(idMap); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v, want %d", idMap, got, err, want)
		}
	}
}

func TestSubordinateRanges(t *testing.T) {
	const table = "# note\nother:100000:65536\nshort:200000:1000\nshort:300000:65536\r\n1002:400000:70000\nzero:0:65536\n:500000:65536\n"
	for _, c := range []struct {
		name      string
		uid, want int
	}{{"other", 1000, 100000}, {"short", 1001, 300000}, {"", 1002, 400000}, {"zero", 1003, 0}, {"", 1004, 0}} {
		if got, found := subordinate(table, c.name, c.uid); got != c.want || found != (c.want != 0) {
			t.Errorf("%q (%d): got %d, want %d", c.name, c.uid, got, c.want)
		}
	}
}

func TestObstaclesComeWithTheirRemedy(t *testing.T) {
	const apparmor = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	for _, c := range []struct {
		path, content string
		uid           int
		want          string
	}{
		{apparmor, "1\n", 1000, `profile paddock "/opt/my tools/paddock-guest" flags=(unconfined) { userns, }`},
		{apparmor, "1\n", 0, ""},
		{apparmor, "0\n", 1000, ""},
		{"/proc/sys/kernel/unprivileged_userns_clone", "0\n", 1000, "unprivileged_userns_clone=1"},
		{"/proc/sys/user/max_user_namespaces", "0\n", 0, "sysctl user.max_user_namespaces"},
		{"/proc/self/status", "Seccomp:\t2\n", 0, "seccomp=unconfined"},
	} {
		got := obstacle(func(path string) string { return map[string]string{c.path: c.content}[path] }, c.uid, "/opt/my tools/paddock-guest")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s = %q for user %d: got %q, want %q", c.path, c.content, c.uid, got, c.want)
		}
	}
}
