package modex

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"

	"github.com/volley/volley/internal/pmi"
)

// alone is a job of one.
type alone struct {
	identity
	ownRecords
}

func newAlone() *alone { return &alone{identity: identity{self: Name{Job: rand.Uint64()}, size: 1}} }

func (m *alone) Fence(context.Context) error { return nil }
func (m *alone) Close() error                { return nil }

func (m *alone) Get(_ context.Context, rank int, key string) ([]byte, error) {
	if err := checkGet(rank, 1, key); err != nil {
		return nil, err
	}
	value, found := m.all()[key]
	if !found {
		return nil, noRecord(rank, key)
	}
	return bytes.Clone(value), nil
}

func (m *alone) Abort(code int, reason string) {
	announceAbort(0, reason)
	os.Exit(pmi.ExitStatus(code))
}
