// Package seal encrypts and authenticates what Paddock stores or hands out.
//
// Format 1 is a version byte, four bytes that name the key, a random salt of 24
// bytes, and AES-256-GCM ciphertext. HKDF-SHA-256 derives a key for each message
// from the salt, so the nonce is zero and there is no limit on messages.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
)

const (
	version    = 1
	nameSize   = 4
	saltSize   = 24
	headerSize = 1 + nameSize + saltSize
	// MinKeySize is the least number of bytes in a key.
	MinKeySize = 32
)

// Errors of [Keyring.Open].
var (
	ErrDamaged    = errors.New("it was changed or cut short")
	ErrUnknownKey = errors.New("it was sealed with a key that is not configured here")
	ErrVersion    = errors.New("it is damaged, or in the format of a later release")
)

// Keyring seals with its first key, and opens with any.
type Keyring struct{ keys []key }

type key struct{ name, secret []byte }

// NewKeyring needs at least one key.
func NewKeyring(secrets [][]byte) (*Keyring, error) {
	k := &Keyring{}
	for i, secret := range secrets {
		if len(secret) < MinKeySize {
			return nil, fmt.Errorf("key %d has %d bytes, and needs at least %d random ones", i+1, len(secret), MinKeySize)
		}
		name, err := hkdf.Key(sha256.New, secret, nil, "paddock key name", nameSize)
		if err != nil {
			return nil, err
		}
		k.keys = append(k.keys, key{name, slices.Clone(secret)})
	}
	return k, nil
}

func (k key) cipher(header []byte) (aead cipher.AEAD, nonce []byte, err error) {
	derived, err := hkdf.Key(sha256.New, k.secret, header, "paddock seal 1", 32)
	if err != nil {
		return nil, nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, nil, err
	}
	aead, err = cipher.NewGCM(block)
	return aead, make([]byte, 12), err
}

// Seal returns a message that opens only for the same purpose.
func (k *Keyring) Seal(plain []byte, purpose string) ([]byte, error) {
	header := make([]byte, headerSize, headerSize+len(plain)+16)
	header[0] = version
	copy(header[1:], k.keys[0].name)
	rand.Read(header[1+nameSize:])
	aead, nonce, err := k.keys[0].cipher(header)
	if err != nil {
		return nil, err
	}
	return aead.Seal(header, nonce, plain, []byte(purpose)), nil
}

// Open is the reverse of Seal.
func (k *Keyring) Open(sealed []byte, purpose string) ([]byte, error) {
	if len(sealed) < headerSize {
		return nil, ErrDamaged
	}
	if sealed[0] != version {
		return nil, ErrVersion
	}
	failure := ErrUnknownKey
	for _, key := range k.keys {
		if !bytes.Equal(key.name, sealed[1:1+nameSize]) {
			continue
		}
		aead, nonce, err := key.cipher(sealed[:headerSize])
		if err != nil {
			return nil, err
		}
		if plain, err := aead.Open(nil, nonce, sealed[headerSize:], []byte(purpose)); err == nil {
			return plain, nil
		}
		failure = ErrDamaged
	}
	return nil, failure
}
