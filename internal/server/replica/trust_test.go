package replica

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestOnlyHoldersOfAKeyTalk(t *testing.T) {
	with := func(keys ...byte) trust {
		var secrets [][]byte
		for _, key := range keys {
			secrets = append(secrets, bytes.Repeat([]byte{key}, 32))
		}
		made, err := newTrust(secrets)
		if err != nil {
			t.Fatal(err)
		}
		return made
	}
	careless := with(2)
	careless.config.VerifyConnection = nil
	for name, c := range map[string]struct {
		client, server trust
		served         bool
	}{
		"the same key":           {with(1), with(1), true},
		"during a rotation":      {with(2, 1), with(1, 2), true},
		"a stranger calls":       {careless, with(1), false},
		"a stranger answers":     {with(1), careless, false},
		"a caller without a key": {trust{&tls.Config{InsecureSkipVerify: true}}, with(1), false},
	} {
		var served atomic.Bool
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Store(true) }))
		server.Listener, server.Config.ErrorLog = c.server.listener(server.Listener), log.New(io.Discard, "", 0)
		server.Start()
		res, err := (&http.Client{Transport: c.client.transport()}).Get("https://" + server.Listener.Addr().String())
		if err == nil {
			_ = res.Body.Close()
		}
		if server.Close(); served.Load() != c.served {
			t.Errorf("%s: served is %t: %v", name, served.Load(), err)
		}
	}
}
