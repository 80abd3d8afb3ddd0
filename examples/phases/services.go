package main

import (
	"archive/zip"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/paddock-sandbox/paddock/egress"
)

// services stand in for a package index, a model's API and a store of results.
type services struct{ *httptest.Server }

func startServices(secrets egress.Secrets) services {
	mux := http.NewServeMux()
	mux.HandleFunc("GET packages.example.com/words-1.0-py3-none-any.whl", serveWheel)
	guarded := func(pattern, secret string, reply func(r *http.Request, body []byte) string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil || r.Header.Get("Authorization") != "Bearer "+secrets[secret].Value {
				http.Error(w, "no credential", http.StatusUnauthorized)
				return
			}
			_, _ = fmt.Fprintln(w, reply(r, body))
		})
	}
	guarded("model.example.com/", "MODEL_KEY", func(r *http.Request, body []byte) string {
		return fmt.Sprintf("the model read %q, sent with %s", body, r.Header.Get("Authorization"))
	})
	guarded("results.example.com/", "STORE_KEY", func(r *http.Request, body []byte) string {
		return fmt.Sprintf("stored %d bytes at %s", len(body), r.URL.Path)
	})
	return services{httptest.NewTLSServer(mux)}
}

func (s services) addresses() map[string]netip.AddrPort {
	return map[string]netip.AddrPort{"*.example.com": netip.MustParseAddrPort(s.Listener.Addr().String())}
}

func (s services) certificate() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
}

func serveWheel(w http.ResponseWriter, _ *http.Request) {
	wheel := zip.NewWriter(w)
	for name, text := range map[string]string{
		"words.py":                     "print('three little words')\n",
		"words-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: words\nVersion: 1.0\n",
		"words-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"words-1.0.dist-info/RECORD":   "",
	} {
		if file, err := wheel.Create(name); err == nil {
			_, _ = io.WriteString(file, text)
		}
	}
	_ = wheel.Close() // pip reports a broken download
}
