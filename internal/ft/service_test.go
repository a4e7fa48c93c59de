package ft

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/ring"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/testing/testenv"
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
func (layer) Delayed(core.Name) bool          { return false }
func (layer) Refuses(core.Name) bool          { return false }
func (layer) Attend() func()                  { return func() {} }

func (l layer) Contact(peer core.Name) core.Contact {
	if l.vanished[peer] {
		return core.Contact{}
	}
	return core.Contact{Transports: []string{"fake"}}
}

// withMembers runs test on synctest's clock.
func withMembers(t *testing.T, n int, test func(*testing.T, []*member)) {
	synctest.Test(t, func(t *testing.T) { test(t, newMembers(t, n)) })
}

func newMembers(t *testing.T, n int) []*member { return newJobs(t, job{n, "on", timeout}) }

type job struct {
	size    int
	ft      string
	timeout time.Duration
}

// newJobs returns the members of one communicator over all of them.
func newJobs(t *testing.T, jobs ...job) (members []*member) {
	var names []core.Name
	byName := map[core.Name]*member{}
	for i, j := range jobs {
		params, _, err := param.Resolve(param.Setting{Name: "ft", Value: j.ft})
		require.NoError(t, err)
		world := core.Range(core.Name{Job: uint64(i + 1)}, j.size)
		for name := range world.All() {
			m := &member{name: name, layer: layer{vanished: map[core.Name]bool{}}}
			m.dispatcher = notice.NewDispatcher(func(to core.Name, b []byte) { _ = byName[to].dispatcher.Noticed(name, b) })
			m.service = New(Config{
				Layer: m.layer, Channel: m.dispatcher.Channel(1, world), Launcher: launcher{self: name},
				Logger: slog.New(slog.DiscardHandler), Timeout: j.timeout,
			}, params)
			m.dispatcher.OnChange(m.service.Changed)
			m.dispatcher.Expect(3)
			byName[name], names, members = m, append(names, name), append(members, m)
			t.Cleanup(m.service.Stop)
		}
	}
	all, _ := core.GroupOf(names)
	for rank, m := range members {
		m.comm = m.service.NewComm(m.dispatcher.Channel(2, all), rank, func() {})
		if len(jobs) > 1 {
			m.comm.Watch(m.dispatcher.Channel(3, all))
		}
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

// stall has m miss its ticks for longer than the timeout.
func (m *member) stall() {
	m.service.tick()
	time.Sleep(2 * timeout)
}

func TestAStalledWatcherTakesNoClosedMemberForFailed(t *testing.T) {
	withMembers(t, 5, func(t *testing.T, members []*member) {
		watcher := members[0]
		watcher.stall()
		watcher.service.workers.Go(watcher.service.heartbeat)
		members[1].service.Stop()
		members[2].service.Stop()
		watcher.sees(members[1], core.Closed)
		time.Sleep(timeout / 8)
		watcher.sees(members[2], core.Vanished)
		time.Sleep(3 * timeout)
		require.Equal(t, core.Present, watcher.fateOf(members[2]))
	})
}

func TestAStallIsStillReportedAfterClose(t *testing.T) {
	withMembers(t, 2, func(t *testing.T, members []*member) {
		m := members[0]
		m.stall()
		require.NoError(t, m.service.Close(testenv.Closing(timeout)))
		require.True(t, m.service.RecentlyStalled())
	})
}

func TestAStalledMemberBringsNoLossIntoAnAgreement(t *testing.T) {
	for _, fate := range []core.Fate{core.Failed, core.Vanished, core.Blamed, core.Unreachable} {
		withMembers(t, 3, func(t *testing.T, members []*member) {
			members[1].stall()
			members[1].sees(members[2], fate)
			for _, p := range []Pending{members[1].agree(t), members[0].agree(t), members[2].agree(t)} {
				decided, err := outcome(p)
				require.NoError(t, err)
				require.Empty(t, decided.Gone)
			}
		})
	}
}

func TestALossSeenAfterAStallCountsLater(t *testing.T) {
	withMembers(t, 2, func(t *testing.T, members []*member) {
		survivor := members[0]
		require.False(t, survivor.service.RecentlyStalled())
		survivor.stall()
		survivor.sees(members[1], core.Failed)
		require.True(t, survivor.service.RecentlyStalled())
		p := survivor.agree(t)
		survivor.service.workers.Go(survivor.service.heartbeat)
		time.Sleep(timeout * 7 / 10)
		decided, err := outcome(p)
		require.NoError(t, err)
		require.Equal(t, []int{1}, decided.Gone)
		require.False(t, survivor.service.RecentlyStalled())
	})
}

func TestAStalledMemberAnswersAPingWithOldNewsOnly(t *testing.T) {
	withMembers(t, 8, func(t *testing.T, members []*member) {
		watcher, woken, healthy := members[1], members[4], members[6]
		members[0].service.Stop()
		woken.sees(members[0], core.Failed)
		members[2].service.Stop() // silent, so that the watcher comes to ping the woken one
		members[3].service.Stop()
		woken.stall()
		woken.sees(healthy, core.Failed)
		for range ring.TicksPerTimeout/2 + 1 {
			watcher.service.tick()
			synctest.Wait()
		}
		require.Equal(t, core.Present, watcher.fateOf(healthy))
	})
}

func TestAStalledMemberGivesANewNeighbourOldNewsOnly(t *testing.T) {
	withMembers(t, 8, func(t *testing.T, members []*member) {
		woken, neighbour, healthy := members[0], members[3], members[6]
		members[1].service.Stop()
		members[2].service.Stop()
		woken.sees(members[1], core.Failed) // 2 is told, and never answers
		woken.stall()
		woken.sees(healthy, core.Failed)
		woken.sees(members[2], core.Failed)
		require.Equal(t, core.Failed, neighbour.fateOf(members[1]))
		require.Equal(t, core.Present, neighbour.fateOf(healthy))
	})
}

func TestAStallDoesNotUseUpABlamedMembersTime(t *testing.T) {
	for closes, want := range map[bool]core.Fate{true: core.Closed, false: core.Failed} {
		withMembers(t, 3, func(t *testing.T, members []*member) {
			blamed, woken := members[0], members[2]
			woken.service.tick()
			time.Sleep(timeout / 20)
			blamed.agree(t)
			woken.sees(blamed, core.Blamed)
			time.Sleep(2 * timeout)
			require.Equal(t, core.Blamed, woken.fateOf(blamed))
			woken.service.workers.Go(woken.service.heartbeat)
			if closes {
				woken.sees(blamed, core.Closed)
			}
			time.Sleep(2 * timeout)
			require.Equal(t, want, woken.fateOf(blamed))
		})
	}
}

func TestASecondStallDoesNotEndTheWait(t *testing.T) {
	withMembers(t, 3, func(t *testing.T, members []*member) {
		woken := members[1]
		woken.stall()
		woken.service.tick()
		time.Sleep(timeout * 8 / 10)
		woken.service.tick()
		woken.sees(members[0], core.Failed)
		require.Equal(t, core.Present, members[2].fateOf(members[0]))
		require.True(t, woken.service.RecentlyStalled())
	})
}

func TestAMemberThatTicksSlowlyRecoversFromAStall(t *testing.T) {
	withMembers(t, 2, func(t *testing.T, members []*member) {
		m := members[0]
		m.stall()
		for range ring.TicksPerTimeout {
			m.service.tick()
			time.Sleep(timeout / 2)
		}
		require.False(t, m.service.RecentlyStalled())
	})
}
