package ft

import (
	"encoding/binary"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
)

func (m *member) isExcluded() bool {
	synctest.Wait()
	m.service.mu.Lock()
	defer m.service.mu.Unlock()
	return m.service.err != nil
}

// A client gives up on the last rank of a server. A third job takes its word, and passes that on.
func TestOnlyAVerdictByAsLongATimeoutBindsAnotherJob(t *testing.T) {
	for _, c := range []struct {
		client, server job
		binds          bool
	}{
		{job{1, "on", time.Minute}, job{2, "on", time.Minute}, true},
		{job{1, "on", time.Second}, job{2, "on", time.Minute}, false},
		{job{1, "off", time.Second}, job{2, "on", time.Minute}, false},
		{job{1, "on", time.Minute}, job{2, "off", time.Second}, false},
	} {
		for _, inAgreement := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				members := newJobs(t, c.client, job{1, "on", time.Hour}, c.server)
				client, sibling, victim := members[0], members[2], members[3]
				if inAgreement {
					client.agree(t)
					client.sees(victim, core.Silent)
					members[1].agree(t)
					sibling.agree(t)
				} else {
					client.service.mu.Lock()
					client.service.declare(victim.name, "it is late")
					client.service.flush()
					client.service.mu.Unlock()
				}
				assert.Equal(t, c.binds, victim.isExcluded(), "%+v", c)
				assert.Equal(t, c.binds, sibling.fateOf(victim) == core.Failed, "%+v", c)
				assert.False(t, client.isExcluded(), "%+v", c)
			})
		}
	}
}

func TestAWatcherWhoseWayIsBarredAccusesNobody(t *testing.T) {
	for fate, want := range map[core.Fate]core.Fate{core.Unreachable: core.Present, core.Silent: core.Failed} {
		withMembers(t, 3, func(t *testing.T, members []*member) {
			members[0].service.tick()
			members[0].sees(members[1], fate)
			require.Equal(t, want, members[2].fateOf(members[1]))
		})
	}
}

func FuzzVerdicts(f *testing.F) {
	valid, _ := binary.Append(nil, binary.LittleEndian, []verdict{{1, 1, 5}, {1, 0, 5}})
	f.Add(valid)
	f.Add(valid[1:])
	f.Fuzz(func(t *testing.T, body []byte) {
		m := newJobs(t, job{2, "off", timeout})[0]
		m.service.mu.Lock()
		defer m.service.mu.Unlock()
		m.service.takeFailures(core.Name{Job: 2}, body)
		require.NoError(t, m.service.err)
		require.Empty(t, maps.Collect(core.Among(m.service.Channel.Group, m.service.fates)))
	})
}
