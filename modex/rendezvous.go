package modex

import (
	"context"
	"os"
	"time"

	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/modex/internal/rendezvous"
)

// rendezvousModex is a job without a launcher.
type rendezvousModex struct {
	identity
	ownRecords
	*noteRelay
	member *rendezvous.Member
}

func joinByRendezvous(ctx context.Context) (Modex, error) {
	config, err := rendezvous.FromEnvironment()
	if err != nil {
		return nil, err
	}
	if err := takeRank(); err != nil {
		return nil, err
	}
	member, err := rendezvous.Join(ctx, config, func(rank, status int, reason string) {
		announceAbort(rank, reason)
		os.Exit(pmi.ExitStatus(status))
	})
	if err != nil {
		return nil, err
	}
	at := identity{Name{Job: member.Job(), Rank: config.Rank}, config.Size, config.Size > 1 && member.Distributed()}
	relay := newNoteRelay(member.Post, member.Lost())
	member.Listen(relay.handleNote)
	return &rendezvousModex{identity: at, noteRelay: relay, member: member}, nil
}

// ExpectFailures comes before the Fence. The rank that keeps the records may be one that fails.
func (m *rendezvousModex) ExpectFailures() { m.member.KeepCopy() }

func (m *rendezvousModex) SetFailureTimeout(timeout time.Duration) {
	m.member.SetFailureTimeout(timeout)
}

func (m *rendezvousModex) SetPorts(ports inet.PortRange) { m.member.SetPorts(ports) }

func (m *rendezvousModex) PeerGone(rank int) { m.member.PeerGone(rank) }

func (m *rendezvousModex) Fence(ctx context.Context) error { return m.member.Fence(ctx, m.all()) }

func (m *rendezvousModex) Get(ctx context.Context, rank int, key string) ([]byte, error) {
	if err := checkGet(rank, m.size, key); err != nil {
		return nil, err
	}
	value, found, err := m.member.Get(ctx, rank, key)
	if err == nil && !found {
		err = noRecord(rank, key)
	}
	return value, err
}

func (m *rendezvousModex) Abort(code int, reason string) {
	announceAbort(m.self.Rank, reason)
	m.member.Abort(pmi.ExitStatus(code), reason)
	os.Exit(pmi.ExitStatus(code))
}

func (m *rendezvousModex) Close() error { return m.member.Close() }
