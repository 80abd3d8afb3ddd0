package replica

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"
)

// trust is TLS in which both sides prove that they have one of the sealing keys. What
// replicas pass on holds callers' keys, and a dead one's address may by now be anyone's.
type trust struct{ config *tls.Config }

func newTrust(secrets [][]byte) (trust, error) {
	var keys []ed25519.PrivateKey
	for _, secret := range secrets {
		seed, err := hkdf.Key(sha256.New, secret, nil, "paddock replica 1", ed25519.SeedSize)
		if err != nil {
			return trust{}, err
		}
		keys = append(keys, ed25519.NewKeyFromSeed(seed))
	}
	own, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, keys[0].Public(), keys[0])
	return trust{&tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{own}, PrivateKey: keys[0]}},
		// The key is checked in place of a chain.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(c tls.ConnectionState) error {
			if slices.ContainsFunc(keys, func(k ed25519.PrivateKey) bool {
				return k.Public().(ed25519.PublicKey).Equal(c.PeerCertificates[0].PublicKey)
			}) {
				return nil
			}
			return errors.New("the peer has none of this server's keys")
		},
	}}, err
}

func (t trust) listener(l net.Listener) net.Listener { return tls.NewListener(l, t.config) }

func (t trust) transport() *http.Transport {
	const patience = 5 * time.Second
	// Probes end the requests to a machine that has vanished.
	dialer := &net.Dialer{Timeout: patience, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: patience, Interval: patience, Count: 3}}
	return &http.Transport{
		DialContext: dialer.DialContext, TLSClientConfig: t.config, TLSHandshakeTimeout: patience,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, DisableCompression: true,
	}
}
