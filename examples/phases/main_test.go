package main

import (
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestPhases(t *testing.T) {
	for _, program := range []string{"/usr/bin/pip", "/usr/bin/curl"} {
		_, err := os.Stat(program)
		testkit.Need(t, err == nil, program)
	}
	var out strings.Builder
	if err := run(t.Context(), localtest.Backend(t), &out); err != nil {
		t.Fatal(err)
	}
	const want = `1. install packages
   three little words
2. reach only the model
   the model read "three little words", sent with Bearer *********************
   its other paths: 403
   the package server is gone
3. upload the result
   stored 76 bytes at /job-7/result
   another job: 403
4. close everything
   no name resolves
`
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}
