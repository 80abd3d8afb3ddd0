package jail

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"slices"
)

// Key is the host's secret for claiming a guest that listens.
type Key [ed25519.SeedSize]byte

// pairs returns the host's key pair, and the guest's, from which the host's cannot be found.
func (k Key) pairs() (host, guest ed25519.PrivateKey) {
	seed := sha256.Sum256(append([]byte("paddock guest key\x00"), k[:]...))
	return ed25519.NewKeyFromSeed(k[:]), ed25519.NewKeyFromSeed(seed[:])
}

func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// ForGuest returns the host's public key and the guest's own private one. Whoever reads
// it cannot claim the guest.
func (k Key) ForGuest() string {
	host, guest := k.pairs()
	return base64.RawURLEncoding.EncodeToString(slices.Concat(public(host), guest.Seed()))
}

// HostTLS is for the host's end of the channel, which is the client.
func (k Key) HostTLS() (*tls.Config, error) {
	host, guest := k.pairs()
	return pinned(host, public(guest))
}

// guestTLS takes what [Key.ForGuest] returned.
func guestTLS(text string) (*tls.Config, error) {
	keys, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(keys) != ed25519.PublicKeySize+ed25519.SeedSize {
		return nil, errors.New("the variable " + ClaimVariable + " holds no key")
	}
	return pinned(ed25519.NewKeyFromSeed(keys[ed25519.PublicKeySize:]), keys[:ed25519.PublicKeySize])
}

// pinned accepts only the peer with one key. Names and dates play no part.
func pinned(own ed25519.PrivateKey, peer ed25519.PublicKey) (*tls.Config, error) {
	blank := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, own.Public(), own)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: own}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, //nolint:gosec // the key is checked below
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) != 1 || !peer.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the other end of the channel has the wrong key")
			}
			return nil
		},
	}, err
}
