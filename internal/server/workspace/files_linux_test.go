package workspace_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
)

func TestFiles(t *testing.T) {
	c, sb := newSandbox(t)
	files, page := sb+"/files", append([]byte("<html><script>alert(1)</script>"), noise(200_000)...)
	servertest.Call[any](t, c, "PUT "+files+"?path=a/%FF.html&mode=750", page)
	got := c.Do(t, "GET "+files+"?path=/workspace/a/%FF.html", nil)
	if h := got.Header; !bytes.Equal(got.Body, page) || h.Get("Content-Type") != "application/octet-stream" || h.Get("Content-Disposition") != "attachment" || h.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("got %d bytes, with %v", len(got.Body), h)
	}
	servertest.Call[any](t, c, "POST "+files+"/mkdir?path=a/b/c", nil)
	c.Sh(t, sb, "ln -s b a/link; mkfifo a/pipe; truncate -s 17G huge")
	list := servertest.Call[api.List[api.File]](t, c, "GET "+files+"/list?path=a", nil).Items
	if len(list) != 4 || list[0].Type != "directory" || list[1].Target != "b" || list[2].Type != "other" || list[3].Mode != 0o750 || string(list[3].RawName) != "\xff.html" {
		t.Errorf("got %+v", list)
	}
	for query, want := range map[string]string{"": "symlink", "&follow=true": "directory"} {
		if info := servertest.Call[api.File](t, c, "GET "+files+"/info?path=a/link"+query, nil); info.Type != want {
			t.Errorf("%q: got %+v", query, info)
		}
	}
	c.Refused(t, api.NotFound, "/workspace/absent", "GET "+files+"?path=absent", nil)
	c.Refused(t, api.Failed, "", "GET "+files+"?path=a/pipe", nil)
	c.Refused(t, api.Failed, "NUL", "GET "+files+"?path=%00", nil)
	c.Refused(t, api.Limit, "16 GiB", "GET "+files+"?path=huge", nil)
	c.Refused(t, api.Invalid, "octal", "PUT "+files+"?path=x&mode=4755", "x")
	c.Refused(t, api.Failed, "not empty", "DELETE "+files+"?path=a", nil)
	servertest.Call[any](t, c, "POST "+files+"/move", api.Move{From: "a/b", To: "moved"})
	servertest.Call[any](t, c, "DELETE "+files+"?path=a&recursive=true", nil)
	if left := c.Sh(t, sb, "ls -d */*"); left != "moved/c\n" {
		t.Errorf("got %q", left)
	}
}

func TestAFailedUploadLeavesTheOldFile(t *testing.T) {
	c := servertest.Shared(t).Tenant(t)
	sb := c.Sandbox(t, api.NewSandbox{})
	servertest.Call[any](t, c, "PUT "+sb+"/files?path=f", "old")
	body := io.MultiReader(bytes.NewReader(noise(1<<20)), iotest.ErrReader(errors.New("gone")))
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, c.URL+sb+"/files?path=f", body)
	req.Header.Set("Authorization", "Bearer "+c.Key)
	if res, err := http.DefaultClient.Do(req); err == nil {
		res.Body.Close()
		t.Fatal("the upload was not cut short")
	}
	servertest.Call[any](t, c, "POST "+sb+"/pause", nil) // It waits for writes.
	if got := c.Sh(t, sb, "cat f"); got != "old" {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestArchives(t *testing.T) {
	c, sb := newSandbox(t)
	const describe = "find . -mindepth 1 -printf '%p %y %m %n %l %T@\\n' | sort; cat d/f"
	c.Sh(t, sb, "mkdir -p src/d src/empty; cd src; echo hi > d/f; chmod 750 d/f; ln d/f hard; ln -s /etc/passwd soft")
	got := c.Do(t, "GET "+sb+"/files/archive?path=src", nil)
	servertest.Call[any](t, c, "PUT "+sb+"/files/archive?path=copy", got.Body)
	servertest.Call[any](t, c, "PUT "+sb+"/files?path=/tmp/src.tar", got.Body)
	servertest.Call[any](t, c, "PUT "+sb+"/files/archive?path=zipped", c.Sh(t, sb, "mkdir byTar; tar -xf /tmp/src.tar -C byTar; gzip < /tmp/src.tar"))
	want := c.Sh(t, sb, "cd src;"+describe)
	for _, folder := range []string{"copy", "byTar", "zipped"} {
		if have := c.Sh(t, sb, "cd "+folder+";"+describe); have != want {
			t.Errorf("%s has\n%swant\n%s", folder, have, want)
		}
	}
	var outside bytes.Buffer
	w := tar.NewWriter(&outside)
	_, _ = w.WriteHeader(&tar.Header{Name: "../x"}), w.Close()
	c.Refused(t, api.Invalid, `".."`, "PUT "+sb+"/files/archive", outside.Bytes())
	c.Refused(t, api.Invalid, "", "PUT "+sb+"/files/archive?path=cut", got.Body[:len(got.Body)-1024])
	c.Refused(t, api.Failed, "only a folder", "GET "+sb+"/files/archive?path=src/hard", nil)
	c.Refused(t, api.NotFound, "absent", "GET "+sb+"/files/archive?path=absent", nil)

	// A failure after the answer has begun must not look like its end.
	c.Sh(t, sb, "head -c 1M /dev/urandom > src/a; truncate -s 65G src/z")
	if _, err := io.Copy(io.Discard, c.Open(t, "GET "+sb+"/files/archive?path=src", nil).Body); !errors.Is(err, io.ErrUnexpectedEOF) { //nolint:bodyclose // The test's end does.
		t.Errorf("got %v", err)
	}
}

func TestPatches(t *testing.T) {
	c, sb := newSandbox(t)
	patch := api.NewPatch{Patch: "*** Begin Patch\n*** Add File: a\n+1\n*** End Patch\n", Check: true}
	if p := servertest.Call[api.Patch](t, c, "POST "+sb+"/patches", patch); p.ID != 0 || p.Files[0] != (api.PatchedFile{Op: "add", Path: "a", Added: 1}) || c.Sh(t, sb, "ls") != "" {
		t.Errorf("got %+v", p)
	}
	patch.Check = false
	if p := servertest.Call[api.Patch](t, c, "POST "+sb+"/patches", patch); p.ID != 1 || c.Sh(t, sb, "cat a") != "1\n" {
		t.Errorf("got %+v", p)
	}
	if a := c.Do(t, "POST "+sb+"/patches", patch); a.Status/100 != 4 || !strings.Contains(string(a.Body), "exists") {
		t.Errorf("got %d %s", a.Status, a.Body)
	}
	c.Refused(t, api.Invalid, "latest", "POST "+sb+"/patches/0/undo", nil)
	servertest.Call[any](t, c, "POST "+sb+"/patches/latest/undo", nil)
	if log := servertest.Call[api.List[api.Patch]](t, c, "GET "+sb+"/patches", nil).Items; len(log) != 1 || !log[0].Undone || c.Sh(t, sb, "ls") != "" {
		t.Errorf("got %+v", log)
	}
}
