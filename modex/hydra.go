package modex

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/pmi"
)

// hydraStore begins the name of each store that Hydra serves.
const hydraStore = "kvs_"

// hydraModex implements [Failures]. With -disable-auto-cleanup, Hydra adds a rank that leaves without
// closing to a list, and sends the others SIGUSR1.
type hydraModex struct {
	*pmiModex
	signals chan os.Signal // nil until ExpectFailures
	known   map[int]bool
}

func withHydra(m Modex, err error) (Modex, error) {
	if plain, ok := m.(*pmiModex); ok && err == nil && strings.HasPrefix(plain.client.Store(), hydraStore) {
		return &hydraModex{pmiModex: plain, known: map[int]bool{}}, nil
	}
	return m, err
}

// ExpectFailures comes before the Fence. The program's own channels still get the signal.
func (m *hydraModex) ExpectFailures() {
	m.signals = make(chan os.Signal, 1)
	signal.Notify(m.signals, syscall.SIGUSR1)
}

func (m *hydraModex) AwaitFailures(ctx context.Context) (ranks []int, err error) {
	if m.signals == nil {
		return nil, errors.New("failures are read from Hydra only with the parameter ft")
	}
	for ranks == nil {
		select {
		case <-m.signals:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		list, err := m.client.Attribute(ctx, pmi.DeadKey)
		if err != nil {
			return nil, err
		}
		dead, err := pmi.ParseDead(list, m.size)
		if err != nil {
			return nil, err
		}
		for _, rank := range dead {
			if !m.known[rank] {
				m.known[rank], ranks = true, append(ranks, rank)
			}
		}
	}
	return ranks, nil
}

func (m *hydraModex) Close() error {
	signal.Stop(m.signals)
	return m.pmiModex.Close()
}
