package tcp

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
)

func numbered(n int) (frames [][]byte) {
	for i := range n {
		frames = append(frames, fmt.Append(nil, i))
	}
	return frames
}

func (p *process) sendAll(s *recorder, frames [][]byte) {
	for _, frame := range frames {
		p.until(func() bool { return s.link.Send(nil, frame) })
	}
}

func TestDefaultIsLoopbackOnly(t *testing.T) {
	r, err := inet.ParseRecord(start(t, rankOf(0), param.Values{}).record)
	require.NoError(t, err)
	require.Len(t, r.Addresses, 1)
	require.True(t, r.Addresses[0].Addr().IsLoopback())
}

func TestBadInterfacesAreNamed(t *testing.T) {
	_, _, err := param.Resolve(param.Setting{Name: "tcp_if", Value: "10.0.0.0/33"})
	require.ErrorContains(t, err, "tcp_if")
	_, err = New(with(t, "tcp_if", "absent0")).Open(btl.Host{Do: func(f func()) { f() }})
	require.ErrorContains(t, err, "tcp_if picks none")
}

func TestDifferentLinkCounts(t *testing.T) {
	for _, counts := range [][2]string{{"2", "5"}, {"5", "2"}} {
		a, b := start(t, rankOf(0), with(t, "tcp_links", counts[0])), start(t, rankOf(1), with(t, "tcp_links", counts[1]))
		a.dial(b)
		b.dial(a)
		require.Len(t, a.recorders[rankOf(1)], 2)
		require.Len(t, b.recorders[rankOf(0)], 2)
	}
}

func TestEveryoneConnectsAtOnce(t *testing.T) {
	frames := numbered(20)
	for range 100 {
		var job []*process
		for rank := range 4 {
			p := start(t, rankOf(rank), param.Values{})
			r, err := inet.ParseRecord(p.record)
			require.NoError(t, err)
			r.Addresses = append(r.Addresses, r.Addresses...)
			p.record = r.Encode()
			job = append(job, p)
		}
		var all sync.WaitGroup
		for _, p := range job {
			for _, peer := range job {
				if p != peer {
					all.Go(func() {
						s, _ := p.dial(peer)
						p.sendAll(s, frames)
						p.until(func() bool { return s.arrived >= len(frames) })
						assert.Equal(t, frames, s.items)
					})
				}
			}
		}
		all.Wait()
		for _, p := range job {
			require.Len(t, p.links, len(job)-1)
			p.crash()
		}
	}
}

func TestStrangersCostOnlyTheirOwnConnections(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	r, err := inet.ParseRecord(b.record)
	require.NoError(t, err)
	for _, says := range []string{"hang up", "GET / HTTP/1.1\r\n\r\n", ""} {
		conn, err := net.Dial("tcp", r.Addresses[0].String())
		require.NoError(t, err)
		defer conn.Close()
		if says == "hang up" {
			conn.Close()
		} else {
			_, err = conn.Write([]byte(says))
			require.NoError(t, err)
		}
	}
	otherJob := start(t, btl.Name{Job: testJob + 1}, param.Values{})
	require.ErrorIs(t, otherJob.Connect(a.ctx, btl.Name{Job: testJob + 1, Rank: 1}, b.record), btl.ErrGone)

	start(t, rankOf(2), param.Values{}).dial(b)
	a.sendAll(near, numbered(10))
	b.until(func() bool { return far.arrived == 10 })
	require.Len(t, b.links, 2)
}

func TestDialerThatGivesUpIsNotTakenForCrashed(t *testing.T) {
	a, b := startPair(t)
	ctx, cancel := context.WithCancel(a.ctx)
	gaveUp := make(chan struct{})
	b.crash()
	b.host.Do = func(attach func()) {
		cancel()
		<-gaveUp
		b.do(attach)
	}
	var err error
	b.record, err = b.Open(b.host)
	require.NoError(t, err)
	require.ErrorIs(t, a.Connect(ctx, rankOf(1), b.record), context.Canceled)
	close(gaveUp)
	b.until(func() bool { return len(b.recorders) > 0 && b.recorders[rankOf(0)][0].ended })
	require.NoError(t, b.recorders[rankOf(0)][0].err)
}

func TestShutdownWithUnreadInputLosesNothing(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	b.sendAll(far, numbered(100))
	a.sendAll(near, numbered(100))
	near.link.Shutdown()
	for range 2 * coolAfter {
		a.Poll(true)
	}
	require.False(t, near.ended, "the peer has not read yet")

	b.sendAll(far, numbered(100))
	b.until(func() bool { return far.ended })
	a.until(func() bool { return near.ended })
	require.Equal(t, numbered(100), far.items)
	require.Empty(t, near.items)
	require.NoError(t, far.err)
	require.NoError(t, near.err)
}

func TestShutdownWaitsNeitherForTheDeadNorOnAnUnusedLink(t *testing.T) {
	a, b := startPair(t)
	c := start(t, rankOf(2), param.Values{})
	toDead, _ := a.dial(b)
	unused, far := a.dial(c)
	a.sendAll(toDead, numbered(100))
	c.sendAll(far, numbered(100))
	toDead.link.Shutdown()
	unused.link.Shutdown()
	b.crash()
	a.until(func() bool { return toDead.ended && unused.ended })

	a.crash()
	for far.link.Send(nil, []byte("until a write fails")) {
		require.NoError(t, c.ctx.Err())
	}
	c.until(func() bool { return far.ended })
	require.NoError(t, far.err)
}

func TestCrashComesAfterWhatArrived(t *testing.T) {
	for _, keepsWriting := range []bool{false, true} {
		a, b := startPair(t)
		near, far := a.dial(b)
		a.sendAll(near, numbered(3))
		a.crash()
		for keepsWriting && far.link.Send(nil, []byte("until a write fails")) {
			require.NoError(t, b.ctx.Err())
		}
		b.until(func() bool { return far.ended })
		require.Equal(t, numbered(3), far.items)
		require.Error(t, far.err)
		require.ErrorIs(t, start(t, rankOf(2), param.Values{}).Connect(b.ctx, rankOf(0), a.record), btl.ErrGone)
	}
}

func TestFramesAndStreamsTakeTurns(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	payload := make([]byte, btl.MaxStream)
	frames := 0
	for ; !near.link.blocked; frames++ {
		require.True(t, near.link.Send(nil, payload[:1000]))
	}
	for range maxStreams {
		require.True(t, near.link.Stream(nil, payload, near))
	}
	require.True(t, near.link.Send(nil, []byte("urgent")))
	b.until(func() bool {
		a.Poll(true)
		return far.arrived == frames+maxStreams+1
	})
	require.Len(t, far.items[frames], btl.MaxStream)
	require.Equal(t, "urgent", string(far.items[frames+1]))
}

func TestStreamsDoNotAllocate(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	far.countOnly = true
	payload := make([]byte, btl.MaxStream)
	stream := func() {
		want := far.arrived + 1
		near.link.Stream(payload[:16], payload, near)
		for far.arrived < want || near.completed < want {
			a.Poll(true)
			b.Poll(true)
		}
	}
	// The count is the whole process's, in which the goroutines of a handshake may still be ending. A stream's own would be in every one.
	require.Zero(t, min(testing.AllocsPerRun(20, stream), testing.AllocsPerRun(20, stream), testing.AllocsPerRun(20, stream)))
}
