package docker_test

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
)

// A kept container that was made as below must open for ever.
func TestAContainerOfFormat1(t *testing.T) {
	leavesNothing(t)
	b, named := backend(t, docker.Config{Image: rig.Busybox}), sandbox.Config{Name: "kept"}
	must(t, open(t, b, named).Close())
	name := cli(t, "ps", "--all", "--latest", "--filter", "label=paddock.kind=kept", "--format", "{{.Names}}")
	replace := func(format string) {
		cli(t, "rm", "--volumes", name)
		cli(t, strings.Fields(`create --name `+name+` --interactive --network none --user 0:0 --workdir /
			--label paddock.kind=kept --label paddock.format=`+format+` --label paddock.image=`+rig.Busybox+` --label paddock.root=true --label paddock.home=
			--cap-drop ALL --cap-add CHOWN --cap-add DAC_OVERRIDE --cap-add FOWNER --cap-add KILL --cap-add SETGID --cap-add SETPCAP --cap-add SETUID
			--cap-add FSETID --cap-add NET_BIND_SERVICE --cap-add SYS_CHROOT --cap-add NET_ADMIN --security-opt no-new-privileges
			--volume `+name+`-guest:/.paddock:ro --volume /workspace --entrypoint /.paddock/paddock `+rig.Busybox+` --paddock-container-stdio`)...)
	}
	replace("2")
	failsSaying(t, refusal(t, b, named), `format "2"`)
	replace("1")
	sb := open(t, b, named)
	equal(t, "its user", sh(t, sb, "id -u"), "0")
	must(t, sb.Destroy(t.Context()))
}
