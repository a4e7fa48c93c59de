package ft

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/ring"
)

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
		require.Equal(t, core.Vanished, watcher.fateOf(members[2]))
	})
}

func TestAStallIsStillReportedAfterClose(t *testing.T) {
	withMembers(t, 2, func(t *testing.T, members []*member) {
		m := members[0]
		m.stall()
		require.NoError(t, m.service.Close())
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
