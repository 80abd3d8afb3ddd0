package authority

import (
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// Python 3.13 verifies with the same flag by default.
func TestCertificatesPassStrictVerification(t *testing.T) {
	_, err := exec.LookPath("openssl")
	testkit.Need(t, err == nil, "openssl")
	a, _ := New()
	other, _ := New()
	dir := t.TempDir()
	verify := func(ca *Authority, host, flag string) ([]byte, error) {
		cert, err := a.Issue(host)
		if err != nil {
			t.Fatal(err)
		}
		for name, data := range map[string][]byte{"ca": ca.PEM(), "leaf": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})} {
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		cmd := exec.Command("openssl", "verify", "-x509_strict", "-check_ss_sig", "-auth_level", "3", "-purpose", "sslserver", flag, host, "-CAfile", "ca", "leaf")
		cmd.Dir = dir
		return cmd.CombinedOutput()
	}
	for host, flag := range map[string]string{"a.test": "-verify_hostname", strings.Repeat("long.", 40) + "test": "-verify_hostname", "9.9.9.9": "-verify_ip"} {
		if out, err := verify(a, host, flag); err != nil {
			t.Errorf("%s: %s", host, out)
		}
	}
	if _, err := verify(other, "a.test", "-verify_hostname"); err == nil {
		t.Error("another sandbox's authority vouches for the certificate")
	}
}
