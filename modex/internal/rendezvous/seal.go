package rendezvous

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
)

// A sealer encrypts records, since one of them is the key that ranks prove to each other, and they
// cross the network.
type sealer struct{ cipher.AEAD }

func newSealer(secret []byte, job uint64) (sealer, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, fmt.Sprint("volley records of job ", job), 32)
	if err != nil {
		return sealer{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return sealer{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return sealer{aead}, err
}

func (k recordKey) label() []byte { return fmt.Appendf(nil, "%d %s", k.rank, k.key) }

func (s sealer) seal(key recordKey, value []byte) []byte { return s.Seal(nil, nil, value, key.label()) }

func (s sealer) open(key recordKey, sealed []byte) ([]byte, error) {
	return s.Open(nil, nil, sealed, key.label())
}
