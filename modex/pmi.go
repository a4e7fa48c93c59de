package modex

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/pmi/mapping"
)

// pmiModex keeps records in a PMI launcher's store, as "3-tcp" = "AQID.".
type pmiModex struct {
	identity
	client    pmi.Launcher
	exitPipe  *os.File // or nil
	stopWatch func()
}

// valueEnd follows each value's base64. It keeps an empty record from being an empty word, and
// shows when a launcher has cut a value short.
const valueEnd = "."

// newPMI takes over client.
func newPMI(ctx context.Context, client pmi.Launcher, rank, size int) (*pmiModex, error) {
	hosts, err := client.Attribute(ctx, mapping.Key)
	if err != nil {
		_ = client.Close() // err is the cause
		return nil, err
	}
	at := identity{Name{Job: pmi.JobNumber(client.Store()), Rank: rank}, size, size > 1 && !mapping.OneHost(hosts, size)}
	m := &pmiModex{identity: at, client: client, stopWatch: func() {}}
	if !strings.HasPrefix(client.Store(), pmi.OwnStore) { // volley's launcher leaves no orphans
		m.stopWatch = exitIfOrphaned(rank, client.Lost())
	}
	return m, nil
}

func storeKey(rank int, key string) string { return strconv.Itoa(rank) + "-" + key }

func (m *pmiModex) Put(ctx context.Context, key string, value []byte) error {
	if err := checkPut(key, value); err != nil {
		return err
	}
	return m.client.Put(ctx, storeKey(m.self.Rank, key), base64.RawURLEncoding.EncodeToString(value)+valueEnd)
}

func (m *pmiModex) Fence(ctx context.Context) error { return m.client.Barrier(ctx) }

func (m *pmiModex) Get(ctx context.Context, rank int, key string) ([]byte, error) {
	if err := checkGet(rank, m.size, key); err != nil {
		return nil, err
	}
	text, found, err := m.client.Get(ctx, storeKey(rank, key))
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, noRecord(rank, key)
	}
	text, whole := strings.CutSuffix(text, valueEnd)
	value, err := base64.RawURLEncoding.DecodeString(text)
	if !whole || err != nil {
		return nil, fmt.Errorf("the launcher damaged record %q of rank %d", key, rank)
	}
	return value, nil
}

func (m *pmiModex) Abort(code int, reason string) {
	announceAbort(m.self.Rank, reason)
	m.client.Abort(pmi.ExitStatus(code))
	os.Exit(pmi.ExitStatus(code))
}

func (m *pmiModex) SetFailureTimeout(timeout time.Duration) { m.client.SetFailureTimeout(timeout) }

// Leaving tells volley's launcher that this rank is going, before any peer can notice, so that a
// peer which fails in consequence is not taken for the first.
func (m *pmiModex) Leaving() { m.exitPipe.Close() }

func (m *pmiModex) Close() error {
	defer m.exitPipe.Close()
	m.stopWatch()
	return m.client.Close()
}

// PeerGone tells volley's launcher that a rank went before this one. Clocks cannot show that across hosts.
func (m *pmiModex) PeerGone(rank int) { pmi.WriteLoss(m.exitPipe, rank) }
