package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestFindMounts(t *testing.T) {
	for _, c := range []struct {
		name, membership, mountinfo string
		want                        []string
	}{
		{"systemd", "0::/user.slice/a:b.scope\n",
			"22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
			[]string{"/sys/fs/cgroup/user.slice/a:b.scope"}},
		{"container without a cgroup namespace", "4:cpuset:/docker/a\n3:cpu,cpuacct:/docker/a/b\n1:name=systemd:/docker/a\n0::/\n",
			"1 0 0:1 /docker/a /c/cpuset ro - cgroup cgroup rw,cpuset\n2 0 0:2 /docker/a /c/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n",
			[]string{"/c/cpu,cpuacct/b"}},
		{"mount of another part", "0::/ab\n",
			"1 0 0:1 /a /other rw - cgroup2 none rw\n2 0 0:1 / /my\\040groups rw - cgroup2 none rw\n",
			[]string{"/my groups/ab"}},
		{"mount from outside the namespace", "0::/\n", "1 0 0:1 /../.. /c rw - cgroup2 none rw\n", nil},
		{"process outside the namespace", "0::/../b\n", "1 0 0:1 / /c rw - cgroup2 none rw\n", nil},
		{"hidden mount", "0::/\n", "1 0 0:1 / /hidden rw - cgroup2 none rw\n", nil},
	} {
		var got []string
		for _, h := range findMounts(parseMembership(c.membership), strings.NewReader(c.mountinfo), func(dir string) bool { return dir != "/hidden" }) {
			dir, _ := h.dir(h.own)
			got = append(got, dir)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestBadArguments(t *testing.T) {
	var o Owner
	for _, name := range []string{"", "a/../b", "a\n", "a b c", strings.Repeat("a", 129)} {
		if _, err := o.New(name, Limits{}, 0); err == nil {
			t.Errorf("the name %q was accepted", name)
		}
	}
	for _, l := range []Limits{{Memory: -1}, {Memory: 4096}, {CPUs: -1}, {CPUs: 0.001}, {CPUs: math.NaN()}, {CPUs: math.Inf(1)}, {Processes: -1}, {Processes: 1 << 30}} {
		if _, err := o.New("a", l, 0); err == nil || !strings.Contains(err.Error(), "limit must be") {
			t.Errorf("%+v: %v", l, err)
		}
	}
}

func TestRemoveAllKeepsToCgroups(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "paddock-1-0123456789abcdef")
	check(t, os.Mkdir(dir, 0o700))
	if err := RemoveAll([]string{dir}); err == nil || !exists(dir) {
		t.Errorf("an ordinary folder: %v", err)
	}
}
