//go:build !(verbs && linux && cgo)

package verbs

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

func (t *transport) Open(btl.Host) ([]byte, error) { return nil, t.Unavailable() }

// Unavailable says why Open fails.
func (*transport) Unavailable() error {
	return oob.Mark(errors.New("this program was built without it; build on Linux with cgo and -tags verbs"), btl.ErrInapplicable)
}
