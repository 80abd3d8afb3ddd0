// Package authority is the certificate authority of one sandbox. Its keys exist
// only in memory.
package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

const (
	day       = 24 * time.Hour
	maxLeaves = 256
)

// Authority may be used by several goroutines.
type Authority struct {
	key *ecdsa.PrivateKey
	der []byte

	mu      sync.Mutex
	root    *x509.Certificate
	leafKey *ecdsa.PrivateKey
	leaves  map[string]leaf
}

type leaf struct {
	cert   *tls.Certificate
	issued time.Time
}

// New makes an authority with a new key.
func New() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	root := &x509.Certificate{
		// A name of its own keeps a stale authority in some trust store from being tried.
		Subject:               pkix.Name{Organization: []string{"Paddock"}, CommonName: "Paddock sandbox CA " + rand.Text()[:10]},
		NotBefore:             now.Add(-day),
		NotAfter:              now.Add(3650 * day),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &Authority{key: key, der: der}, nil
}

// PEM returns the authority's certificate.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.der})
}

// Issue returns a server certificate for a name or an address.
func (a *Authority) Issue(host string) (_ *tls.Certificate, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now().Round(0) // the wall clock runs on while a laptop sleeps
	if l, ok := a.leaves[host]; ok && now.Sub(l.issued).Abs() < day {
		return l.cert, nil
	}
	if a.leafKey == nil {
		if a.root, err = x509.ParseCertificate(a.der); err != nil {
			return nil, err
		}
		if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Paddock"}},
		NotBefore:             now.Add(-day),
		NotAfter:              now.Add(30 * day),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	if len(host) <= 64 { // the bound on a common name
		template.Subject.CommonName = host
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root, a.leafKey.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if a.leaves == nil || len(a.leaves) >= maxLeaves {
		a.leaves = map[string]leaf{}
	}
	cert := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	a.leaves[host] = leaf{cert, now}
	return cert, nil
}
