package tree

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestShape(t *testing.T) {
	for _, c := range []struct{ hosts, radix, depth int }{{5, 1, 5}, {32, 32, 1}, {33, 32, 2}, {1000, 32, 2}, {256, 4, 4}, {14, 2, 3}} {
		root, err := NewRoot(Config{Hosts: make([]Host, c.hosts), Radix: c.radix})
		require.NoError(t, err)
		assert.Equal(t, c.depth, root.Traffic().Depth, "%+v", c)
		for i, n := range root.top.appendSubtree(nil)[1:] {
			assert.EqualValues(t, i, n.Host, "a subtree's hosts are consecutive")
			assert.LessOrEqual(t, len(root.members[i].children), c.radix)
		}
		assert.Len(t, root.top.children, min(c.hosts, c.radix))
	}
}

// echo answers each numbered order, after fetching a record of that name.
func echo(HostID) fakeDaemon {
	var asked []string
	fetched := map[string]bool{}
	return func(m control.Message, reply func(control.Message)) {
		switch m := m.(type) {
		case control.Evict:
			asked = append(asked, m.What)
			reply(control.Fetch{Key: m.What})
		case control.Value:
			fetched[m.Key] = m.Text == "value of "+m.Key
			for ; len(asked) > 0 && fetched[asked[0]]; asked = asked[1:] {
				reply(control.Data{Bytes: []byte(asked[0] + strings.Repeat(" ", 2<<10))})
			}
		}
	}
}

func TestNothingIsLostOrRepeatedWhateverBreaks(t *testing.T) {
	for seed := range testbed.Size[uint64](6, 100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			testenv.Watchdog(t)
			const hosts, rounds = 12, 300
			random := rand.New(rand.NewPCG(seed, 0))
			fetch := func(key string) (string, bool) { return "value of " + key, true }
			tree := newTestTree(t, hosts, 1, Config{Radix: 1 + random.IntN(3), Fetch: fetch}, echo)
			events := tree.start()
			want, killed, lost, joined := make([][]string, hosts), map[HostID]bool{}, map[HostID]bool{}, map[HostID]bool{}
			take := func() {
				e := <-events
				switch m := e.message.(type) {
				case Joined:
					joined[e.host] = true
				case Lost:
					require.True(t, killed[e.host], "host %d was lost: %v", e.host, m.Cause)
					lost[e.host] = true
				case control.Data:
					require.NotEmpty(t, want[e.host], "host %d repeated %.8s", e.host, m.Bytes)
					require.Equal(t, want[e.host][0], strings.TrimSpace(string(m.Bytes)), "from host %d", e.host)
					want[e.host] = want[e.host][1:]
				}
			}
			awaited := func() (n int) {
				for host := range HostID(hosts) {
					if !lost[host] {
						n += len(want[host])
					}
				}
				return n
			}
			for len(joined) < hosts {
				take()
			}
			for round := range rounds {
				order, host := control.Evict{What: strconv.Itoa(round)}, HostID(random.IntN(hosts))
				if random.IntN(2) == 0 {
					want[host] = append(want[host], order.What)
					tree.Send(host, order)
				} else {
					for i := range want {
						want[i] = append(want[i], order.What)
					}
					tree.Broadcast(order)
				}
				switch victim, fault := HostID(random.IntN(hosts)), random.IntN(60); {
				case fault == 0 && len(killed) < hosts/2:
					killed[victim] = true
					tree.routers[victim].kill()
				case fault < 3:
					tree.resetIfLinked(victim)
				case fault < 6:
					tree.moveAtRandom(victim, HostID(random.IntN(hosts)))
				}
				for awaited() > 5*hosts {
					take()
				}
			}
			for awaited() > 0 || len(lost) < len(killed) {
				take()
			}
			tree.finishAll(events)
		})
	}
}

// resetIfLinked spares a link that is being made, since to be turned away then counts as the router's death.
func (tree *testTree) resetIfLinked(host HostID) {
	tree.mu.Lock()
	defer tree.mu.Unlock()
	if tree.members[host].linked {
		tree.routers[host].reset()
	}
}

func (tree *testTree) moveAtRandom(host, parent HostID) {
	tree.mu.Lock()
	defer tree.mu.Unlock()
	if m, to := tree.member(host), tree.member(parent); m != nil && to != nil && !m.isAbove(to) {
		tree.move(m, to)
	}
}

func TestBacklogThatMovesTheRouterItselfLeavesItsRoutes(t *testing.T) {
	const self, child, formerChild = 0, 1, 2
	current, stale := &link{}, &link{}
	r := &router{self: node{Host: self}, up: &uplink{}, children: &children{routes: map[HostID]*link{child: current, formerChild: stale}}}
	r.handleOrder(order{1, formerChild, attach{Subtree: []node{{Host: self}, {Host: child}}}})
	r.handleOrder(order{2, child, control.Kill{}})
	assert.Len(t, current.unsent, 1)
}

func TestWhatIsAcknowledgedIsNotKept(t *testing.T) {
	testenv.Watchdog(t)
	const orders = 3 * ackWeight / 64
	tree := newTestTree(t, 2, 1, Config{Radix: 1}, func(host HostID) fakeDaemon {
		taken := 0
		return func(_ control.Message, reply func(control.Message)) {
			taken++
			if host == 0 || taken == orders {
				reply(control.Closed{Rank: taken})
			}
		}
	})
	events := tree.start()
	for range orders {
		tree.Broadcast(control.PingAll{})
	}
	for last := 0; last < 2; {
		if (<-events).message == (control.Closed{Rank: orders}) {
			last++
		}
	}
	tree.Send(0, control.PingAll{}) // which follows the acks
	for (<-events).message != (control.Closed{Rank: orders + 1}) {
		continue
	}
	tree.mu.Lock()
	assert.Empty(t, tree.members[1].unseen)
	tree.mu.Unlock()
	r := tree.routers[0]
	r.mu.Lock()
	assert.LessOrEqual(t, len(r.up.unacked), ackWeight/64)
	r.mu.Unlock()
	tree.finishAll(events)
}

func TestLaunchersChildKnowsTheSizeOfItsSubtree(t *testing.T) {
	testenv.Watchdog(t)
	tree := newTestTree(t, 3, 2, Config{Radix: 1}, func(HostID) fakeDaemon {
		return func(m control.Message, reply func(control.Message)) { reply(m) }
	})
	events := tree.start()
	size := func() resize {
		tree.Send(0, control.Kill{}) // which follows any resize
		for (<-events).message != (control.Kill{}) {
			continue
		}
		tree.routers[0].mu.Lock()
		defer tree.routers[0].mu.Unlock()
		return tree.routers[0].up.batcher.resize
	}
	assert.Equal(t, resize{3, 6}, size())
	tree.mu.Lock()
	tree.move(tree.members[2], tree.top)
	tree.mu.Unlock()
	assert.Equal(t, resize{2, 4}, size())
	tree.finishAll(events)
}

func TestRecordsAreCachedUntilTheNextBarrier(t *testing.T) {
	c, asker := newRecordCache(), &outlet{}
	entered := func(seen uint64, text string) report {
		return report{Seen: seen, Message: control.Entered{Puts: map[string]string{"own": text}}}
	}
	c.note(entered(1, "first"))
	c.release(2)
	assert.False(t, c.fetch("own", asker))
	assert.True(t, c.fetch("other", asker))
	assert.False(t, c.fetch("other", asker))
	c.answer(control.Value{Key: "other", Text: "v", Found: true})
	assert.False(t, c.fetch("other", asker))
	assert.True(t, c.fetch("absent", asker))
	c.answer(control.Value{Key: "absent"})
	assert.True(t, c.fetch("absent", asker))

	c.note(entered(2, "second"))
	c.note(entered(1, "first")) // repeated
	c.release(3)
	assert.True(t, c.fetch("other", asker))
	assert.False(t, c.fetch("own", asker))
	var texts []string
	for _, m := range asker.unsent {
		texts = append(texts, m.(control.Value).Text)
	}
	assert.Equal(t, []string{"first", "v", "v", "v", "", "second"}, texts)
}

func TestEachEndRefusesAnotherKey(t *testing.T) {
	ctx := testenv.Watchdog(t)
	parent, served := &secure.Key{Seed: secure.NewSeed()}, make(chan net.Conn, 3)
	fingerprint := parent.Fingerprint()
	l, err := listen(ticket{Parent: fingerprint[:], Params: []string{"VOLLEY_TCP_IF=127.0.0.1/32"}}, func(_ *secure.Conn, socket net.Conn) { served <- socket })
	require.NoError(t, err)
	defer l.close()

	at := l.contact
	stranger, _, err := at.dial(ctx, &secure.Key{})
	require.NoError(t, err) // in TLS 1.3 the client finishes first
	_, err = stranger.Read(make([]byte, 1))
	require.Error(t, err)
	stranger.socket.Close()
	assert.Empty(t, served)

	known, _, err := at.dial(ctx, &secure.Key{Seed: parent.Seed})
	require.NoError(t, err)
	known.socket.Close()
	(<-served).Close()

	at.Key = fingerprint[:]
	_, final, err := at.dial(ctx, parent)
	require.ErrorIs(t, err, errStranger)
	assert.True(t, final)
	(<-served).Close()
}

func FuzzParseContact(f *testing.F) {
	f.Add(contact{Key: make([]byte, 32), SlurmNode: "n1"}.line())
	f.Add(contactPrefix + "e30")
	f.Fuzz(func(t *testing.T, line string) {
		if c, ok := parseContact([]byte(line)); ok {
			again, ok := parseContact([]byte(c.line()))
			require.True(t, ok)
			require.Equal(t, c.SlurmNode, again.SlurmNode)
			require.True(t, slices.Equal(c.Addresses, again.Addresses))
		}
	})
}
