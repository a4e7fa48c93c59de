package ft

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/modex"
	"github.com/volley/volley/pml"
)

// These tests deliver events in orders that real processes reach only by chance.

const timeout = time.Second

// A member is a Service with one communicator, and the layer and launcher under it.
type member struct {
	name       core.Name
	layer      layer
	dispatcher *notice.Dispatcher
	service    *Service
	comm       *Comm
}

type launcher struct {
	modex.Modex
	self core.Name
}

func (l launcher) Self() core.Name { return l.self }

// A layer has a link to everybody that has not vanished, and nothing breaks one.
type layer struct {
	pml.Layer
	vanished map[core.Name]bool
}

func (layer) Fail(core.Name, error) core.Fate { return core.Failed }
func (layer) Failures() []core.Name           { return nil }
func (layer) Attend() func()                  { return func() {} }

func (l layer) Transports(peer core.Name) []string {
	if l.vanished[peer] {
		return nil
	}
	return []string{"fake"}
}

// withMembers runs test on synctest's clock.
func withMembers(t *testing.T, n int, test func(*testing.T, []*member)) {
	synctest.Test(t, func(t *testing.T) { test(t, newMembers(t, n)) })
}

func newMembers(t *testing.T, n int) []*member {
	params, _, err := param.Resolve(param.Setting{Name: "ft", Value: "on"})
	require.NoError(t, err)
	world, members := core.Range(core.Name{Job: 1}, n), make([]*member, n)
	for rank := range members {
		m := &member{name: world.Name(rank), layer: layer{vanished: map[core.Name]bool{}}}
		m.dispatcher = notice.NewDispatcher(func(to core.Name, b []byte) { _ = members[to.Rank].dispatcher.Noticed(m.name, b) })
		m.service = New(Config{
			Layer: m.layer, Channel: m.dispatcher.Channel(1, world), Launcher: launcher{self: m.name},
			Logger: slog.New(slog.DiscardHandler), Timeout: timeout,
		}, params)
		m.dispatcher.OnChange(m.service.Changed)
		m.comm = m.service.NewComm(m.dispatcher.Channel(2, world), rank, func() {})
		members[rank] = m
		t.Cleanup(m.service.Stop)
	}
	return members
}

func (m *member) agree(t *testing.T) Pending {
	p, err := m.comm.Agree(1, nil, nil)
	require.NoError(t, err)
	synctest.Wait()
	return p
}

func (m *member) sees(other *member, fate core.Fate) {
	m.service.mu.Lock()
	m.layer.vanished[other.name] = fate == core.Vanished
	m.service.mu.Unlock()
	m.dispatcher.Changed(other.name, fate)
	synctest.Wait()
}

func (m *member) fateOf(other *member) core.Fate {
	synctest.Wait()
	m.service.mu.Lock()
	defer m.service.mu.Unlock()
	return m.service.fates[other.name]
}

func outcome(p Pending) (Outcome, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	return p.Wait(ctx)
}

func TestABlamedMemberThatLivesIsNotLeftWaiting(t *testing.T) {
	for _, asksFirst := range []bool{false, true} {
		withMembers(t, 3, func(t *testing.T, members []*member) {
			if !asksFirst {
				members[2].sees(members[0], core.Blamed)
			}
			blamed := members[0].agree(t)
			members[2].sees(members[0], core.Blamed)
			others := []Pending{members[1].agree(t), members[2].agree(t)}
			time.Sleep(timeout)
			for _, p := range others {
				decided, err := outcome(p)
				require.NoError(t, err)
				require.Equal(t, []int{0}, decided.Gone)
			}
			_, err := outcome(blamed)
			require.ErrorIs(t, err, core.ErrClosed)
		})
	}
}

func TestABlamedMemberWhoseGoodbyeIsLateHasNotFailed(t *testing.T) {
	withMembers(t, 3, func(t *testing.T, members []*member) {
		members[0].agree(t)
		members[2].sees(members[0], core.Blamed)
		time.Sleep(timeout / 2)
		members[2].sees(members[0], core.Closed)
		time.Sleep(timeout)
		require.Equal(t, core.Closed, members[2].fateOf(members[0]))
		require.Equal(t, core.Present, members[1].fateOf(members[0]))
	})
}
