//go:build !linux

package shm

import (
	"errors"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
)

// A transport that never opens needs no other method.
type transport struct {
	btl.Transport
	config config
}

func (*transport) Open(btl.Host) ([]byte, error) {
	return nil, oob.Mark(errors.New("it needs Linux"), btl.ErrInapplicable)
}
