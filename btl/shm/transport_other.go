//go:build !linux

package shm

import (
	"errors"

	"github.com/volley/volley/btl"
)

// A transport that never opens needs no other method.
type transport struct {
	btl.Transport
	config config
}

func (*transport) Open(btl.Host) ([]byte, error) { return nil, errors.New("it needs Linux") }
