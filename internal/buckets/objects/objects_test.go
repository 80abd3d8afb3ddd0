package objects_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/buckets/objects"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestSandboxesLinkNoCloudSDK(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", testkit.Module+"/sandbox/local").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, sdk := range []string{"github.com/aws/", "github.com/Azure/", "cloud.google.com/"} {
		if strings.Contains(string(imports), sdk) {
			t.Errorf("package local imports %s", sdk)
		}
	}
	if _, err := objects.Open(t.Context(), objects.Source{}); !strings.Contains(fmt.Sprint(err), testkit.Module+"/sandbox/cloud") {
		t.Errorf("without the clients: %v", err)
	}
}
