package service

import (
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service/internal/topiclog"
)

// mappings counts this process's that have all the words in their line of /proc/self/maps.
func mappings(t *testing.T, words ...string) (n int) {
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
lines:
	for line := range strings.Lines(string(maps)) {
		for _, word := range words {
			if !strings.Contains(line, word) {
				continue lines
			}
		}
		n++
	}
	return n
}

// newShmRig waits for the goroutines that release the logs of earlier tests.
func newShmRig(t *testing.T) *rig {
	r := newRig(t, "shm")
	r.until(&r.server.end, func() bool { return mappings(t, "volley-topic")+mappings(t, "volley-cursor") == 0 })
	return r
}

func TestAReliableMessageLiesInTheReadOnlyLog(t *testing.T) {
	r := newShmRig(t)
	p := r.topic(r.server, 1<<20)
	f := r.subscribe(r.connect(), Reliable)
	p.publish(1, 100)
	at := int64(sys.Address(f.next()))
	assert.Equal(t, sys.Address(f.log.Records(0, 1))+8, uintptr(at))
	assert.Equal(t, 1, mappings(t, "volley-topic", " r--s "))
}

func TestNothingOfATopicStaysMapped(t *testing.T) {
	r := newShmRig(t)
	p := r.topic(r.server, 1<<20)
	c := r.connect()
	released := make(chan struct{}, len(policies))
	for _, policy := range policies {
		f := r.subscribe(c, policy)
		p.publish(1, 100)
		_, err := f.Next(r.ctx)
		require.NoError(t, err)
		require.NoError(t, f.Close())
		runtime.AddCleanup(f.Subscription, func(struct{}) { released <- struct{}{} }, struct{}{})
	}
	r.until(&r.server.end, func() bool { return len(p.subscribers) == 0 && !p.tidying })
	assert.Equal(t, []int{1, 0}, []int{mappings(t, "volley-topic"), mappings(t, "volley-cursor")})
	r.echoes(c, 1) // so the client has had the last frames
	for len(released) < len(policies) {
		require.NoError(t, r.ctx.Err(), "a closed subscription is still referred to")
		runtime.GC()
	}
	require.NoError(t, r.server.Close())
	assert.Zero(t, mappings(t, "volley-topic"))
}

func TestRubbishInACursorHarmsOnlyItsSubscriber(t *testing.T) {
	r := newShmRig(t)
	p := r.topic(r.server, topiclog.MinSize)
	r.listen(r.server)
	var readers sync.WaitGroup
	for _, policy := range policies {
		f := r.subscribe(r.dial(), policy)
		readers.Go(func() {
			f.readTo(4000)
			assert.True(t, policy == Lossy || len(f.gaps) == 0)
		})
	}
	r.calling = newProcess(t, volley.WithParam("btl", r.btl))
	for round := range 40 {
		c := r.dial()
		s := r.subscribe(c, policies[round%3])
		copy(s.source.page, testenv.Random(round, 300))
		s.cursor.Released.Or(1 << 40) // or a Reliable one would be within its rights to hold the publisher back
		thaw := r.freeze(&c.end)
		if round%2 == 0 { // so that the log moves
			session := c.current.session
			p.engine.Do(func() { r.server.conns[session].link.Abort() })
			p.engine.Do(p.engine.Poll)
		}
		p.publish(100, 100)
		thaw()
		for _, described := range p.Subscribers() {
			assert.True(t, 0 <= described.Lag && described.Lag <= int(p.count), described)
		}
		require.NoError(t, c.Close())
	}
	readers.Wait()
}

func TestALogIsRelayedIfEitherEndIsOutOfDescriptors(t *testing.T) {
	for left := range 2 { // the server needs one, and the client two
		r := newRig(t, "shm")
		p := r.topic(r.server, topiclog.MinSize)
		c := r.connect()
		r.echoes(c, 1)
		release, err := testenv.UseUpDescriptors(left)
		require.NoError(t, err)
		s, err := c.Subscribe(r.ctx, "t", Reliable)
		release()
		require.NoError(t, err)
		assert.Nil(t, s.log)
		done, f := p.start(500, 100), follower{Subscription: s, r: r}
		f.readTo(500)
		<-done
		assert.Empty(t, f.gaps)
		assert.Len(t, p.Subscribers(), 1)
	}
}

func TestTheNewestMessagesOutlastTheirSubscriptions(t *testing.T) {
	r := newShmRig(t)
	p, c := r.topic(r.server, 8<<20), r.connect()
	first := func() []byte {
		f := r.subscribe(c, Reliable)
		defer f.Close() //nolint:errcheck // it never fails
		f.due = p.count
		p.publish(1, 2<<20)
		return f.next()
	}
	referred := r.subscribe(c, Reliable)
	p.publish(1, 100)
	held := referred.next()
	require.NoError(t, referred.Close())
	var messages [][]byte
	for range 100 {
		messages = append(messages, first())
	}
	runtime.GC()
	for i, message := range messages[70:] {
		assert.EqualValues(t, 71+i, numberOf(t, message))
	}
	assert.Zero(t, numberOf(t, held))
	var all load
	kept.Lock()
	for _, r := range kept.all {
		all.add(r)
	}
	kept.Unlock()
	assert.Less(t, all.bytes, 140<<20)

	_, err := referred.Next(r.ctx)
	isOpError(t, err, volley.ErrClosed)
	assert.Nil(t, referred.remains.message)
	failed := r.subscribe(c, Reliable)
	p.publish(1, 100)
	failed.due = p.count - 1
	failed.next()
	_, err = failed.Next(testenv.Ended())
	require.Error(t, err)
	require.NoError(t, failed.Close())
	assert.Nil(t, failed.remains, "one that holds no message leaves nothing")
}

func TestSubscribersFollowAMoveBetweenTwoCallsOfNext(t *testing.T) {
	r := newShmRig(t)
	p, c := r.topic(r.server, 64<<10), r.connect()
	var followers []*follower
	for _, policy := range policies {
		followers = append(followers, r.subscribe(c, policy))
	}
	p.publish(1, 100)
	held := followers[0].next()
	for range 2 {
		id := r.subscribe(c, Reliable).source.feed.id
		var old *topiclog.Log
		p.engine.Do(func() {
			old = p.log
			p.subscribers[0].conn.subscribers[id].passOver()
		})
		r.until(&r.server.end, func() bool { return p.log != old })
		p.publish(2, 100)
	}
	assert.Zero(t, numberOf(t, held))
	read := inBackground(func() { followers[0].readTo(5) })
	require.NoError(t, r.server.Shutdown(r.ctx))
	<-read
	for _, f := range followers {
		f.readTo(5)
		assert.Empty(t, f.gaps)
	}
}

func TestAMoveThatFailsIsNoLongerNeededOnceItsSubscriberHasClosed(t *testing.T) {
	r := newShmRig(t)
	p := r.topic(r.server, topiclog.MinSize)
	f := r.subscribe(r.connect(), Reliable)
	release, err := testenv.UseUpDescriptors(0)
	require.NoError(t, err)
	defer release()
	p.engine.Do(func() { p.subscribers[0].passOver() })
	require.NoError(t, f.Close())
	r.until(&r.server.end, func() bool { return len(p.subscribers) == 0 && !p.moving })
	p.publish(10, 1024)
}

func TestCursorsGoWithTheirSubscribersWhileFillRuns(t *testing.T) {
	r := newShmRig(t)
	p, c := r.topic(r.server, 1<<20), r.connect()
	require.NoError(t, p.PublishFunc(r.ctx, 1, func([]byte) {
		for range 20 {
			require.NoError(t, r.subscribe(c, Lossy).Close())
		}
		p.untilSubscribers(0)
		assert.Zero(t, mappings(t, "volley-cursor"))
	}))
}

func TestAMoveThatFailsIsAnErrorAndIsTriedAgain(t *testing.T) {
	r := newShmRig(t)
	p, c := r.topic(r.server, topiclog.MinSize), r.connect()
	f := r.subscribe(c, Reliable)
	p.publish(3, 1024)
	held := f.next()
	release, err := testenv.UseUpDescriptors(0)
	require.NoError(t, err)
	p.engine.Do(func() { p.subscribers[0].passOver() })
	err = p.try(r.ctx, 1024)
	release()
	isOpError(t, err, syscall.EMFILE)
	p.publish(10, 1024)
	assert.Equal(t, numbered(make([]byte, 1024), 0), held)
}
