package sandbox

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/native"
)

func TestWhichImagesTravel(t *testing.T) {
	local, docker, e2b := native.Traits{Kind: native.Local, OCI: true}, native.Traits{Kind: "docker", OCI: true}, native.Traits{Kind: "e2b"}
	for _, c := range []struct {
		from, to native.Traits
		ref      string
		travels  bool
	}{
		{local, docker, "python:3.13", true},
		{local, docker, "./images/a", false},
		{local, docker, "all.tar.gz#one", false},
		{local, e2b, "python:3.13", false},
		{docker, local, "ghcr.io/team/tools:1", true},
		{docker, local, "team/own-build", false},
		{docker, local, "localhost:5000/tools", false},
		{docker, local, "127.0.0.1:5000/tools", false},
		{docker, local, "ghcr.io/team/tools.tar", false},
		{e2b, docker, "ghcr.io/team/tools", false},
		{e2b, e2b, "template", true},
	} {
		var r record
		r.setImage(c.from, c.ref)
		if ref, foreign := r.imageFor(c.to); (ref != "") != c.travels || ref+foreign != c.ref {
			t.Errorf("%s from %s is %q on %s, which reports %q", c.ref, c.from.Kind, ref, c.to.Kind, foreign)
		}
	}
}
