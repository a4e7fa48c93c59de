//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestForeignLinksCarryOnlyFrames(t *testing.T) {
	p := openService(t)
	for _, sockets := range [][2]net.Conn{unixSockets(t), tcpSockets(t)} {
		server, client := p.joinOver(sockets)
		p.exchange(server, client)
		_, overTCP := sockets[0].(*net.TCPConn)
		assert.Equal(t, overTCP, server.link.hostWatch != nil)
		assert.Equal(t, [2]int{plan.BufferSize, packedFrames}, [2]int{client.Limits().MaxFrame, client.Limits().Packed})
		assert.Equal(t, p.port, client.Link.(btl.Locator).Device())
		assert.False(t, client.Link.(btl.Staller).Stalled())
		assert.Implements(t, (*btl.Batcher)(nil), client.Link)
		for _, other := range []any{(*btl.Streamer)(nil), (*btl.Getter)(nil), (*btl.Granter)(nil), (*btl.Accessor)(nil), (*btl.Resumable)(nil)} {
			assert.NotImplements(t, other, client.Link)
		}
	}
}

func TestForeignFramesGoBothWaysAgainstCredit(t *testing.T) {
	p := openService(t)
	server, client := p.join()
	var frames [][]byte
	for i := range 300 {
		frames = append(frames, testenv.Noise(i, [...]int{1, maxInline, maxInline + 1, plan.BufferSize, 2000}[i/12%5]))
	}
	sent := map[*side]int{}
	send := func(s *side) {
		batcher := s.Link.(btl.Batcher)
		batcher.Hold()
		for sent[s] < len(frames) && s.Send(nil, frames[sent[s]]) {
			sent[s]++
		}
		batcher.Flush()
	}
	p.until(func() bool { send(client); return client.link.credits == 0 }, p.b)
	require.Equal(t, plan.Foreign().Window, sent[client], "while the server does not poll")
	p.until(func() bool {
		send(client)
		send(server)
		return len(server.frames)+len(client.frames) == 2*len(frames)
	})
	assert.Equal(t, frames, server.frames)
	assert.Equal(t, frames, client.frames)
}

func TestForeignLinksEnd(t *testing.T) {
	p := openService(t)
	for _, byServer := range []bool{true, false} {
		join := func() (near, far *side) {
			server, client := p.join()
			if byServer {
				return server, client
			}
			return client, server
		}
		near, far := join()
		p.do(func() {
			for range 5 {
				require.True(t, near.Send(nil, make([]byte, 1000)))
			}
			near.Shutdown()
		})
		p.awaitEnd(near, far)
		assert.NoError(t, errors.Join(near.err, far.err))
		assert.Len(t, far.frames, 5)

		near, far = join()
		p.do(near.Abort)
		p.awaitEnd(near, far)
		assert.ErrorIs(t, near.err, errAborted)
		assert.ErrorIs(t, far.err, errNoGoodbye)
		p.do(func() { // all that it had is freed
			assert.False(t, near.Send(nil, make([]byte, 1000)))
			near.Link.(btl.Batcher).Flush()
			near.Shutdown()
			near.Abort()
		})
	}

	server, client := p.join()
	require.NoError(t, unix.Shutdown(client.link.fd, unix.SHUT_RDWR)) // as the client's death does
	p.until(func() bool { return server.ended }, p.a)
	assert.ErrorIs(t, server.err, errNoGoodbye)
}

func TestForeignAttachRefused(t *testing.T) {
	p, refusal := openService(t), errors.New("refused")
	server, client := &side{refusal: refusal}, new(side)
	p.meet(unixSockets(t), p.joining(p.a, server), p.joining(p.b, client))
	assert.ErrorIs(t, server.joined, refusal)
	assert.Error(t, client.joined)
	assert.Nil(t, client.link)

	server, client = new(side), &side{refusal: refusal}
	p.meet(unixSockets(t), p.joining(p.a, server), p.joining(p.b, client))
	assert.ErrorIs(t, client.joined, refusal)
	p.awaitEnd(server)
	assert.ErrorIs(t, server.err, errNoGoodbye)
	assert.Zero(t, foreignQuota.links)
}

func TestForeignLinksSleepWhileQuiet(t *testing.T) {
	p := openService(t)
	server, client := p.join()
	p.join()
	cool := func() {
		p.do(func() {
			for range 2 * coolAfter {
				p.a.Poll(false)
			}
		})
	}
	for _, putToSleep := range []func(){cool, func() { p.until(p.a.Arm) }} {
		putToSleep()
		require.Empty(t, p.a.awake)
		server.frames = nil
		p.do(func() { require.True(t, client.Send(nil, []byte{1})) })
		for server.frames == nil {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(p.a.Descriptor()), Events: unix.POLLIN}}, int(testenv.Patience.Milliseconds()))
			require.True(t, ready == 1 || errors.Is(err, unix.EINTR), "its frame makes the descriptor readable")
			p.do(func() { p.a.Poll(true) })
		}
		assert.Equal(t, []*device{server.link.device}, p.a.awake)
	}
	p.until(p.a.Arm)
	p.do(func() { require.True(t, server.Send(nil, []byte{1})) })
	assert.Equal(t, []*device{server.link.device}, p.a.awake, "a request wakes it too")
	assert.Nil(t, p.a.latest, "the job's devices keep their turns")
}

func TestForeignLinksFollowEvents(t *testing.T) {
	p := openService(t)
	overrun, _ := p.join()
	server, client := p.join()
	d := p.a.devices[0]
	p.do(func() { d.handle(ibverbs.CQError, uint32(overrun.link.device.cq.Descriptor())) })
	p.awaitEnd(overrun)
	assert.ErrorContains(t, overrun.err, ibverbs.CQError.String())
	p.exchange(server, client)

	p.do(func() { d.handle(ibverbs.DeviceFatal, 0) })
	p.awaitEnd(server)
	assert.ErrorContains(t, server.err, ibverbs.DeviceFatal.String())
	server, client = p.tryJoin(unixSockets(t))
	assert.ErrorContains(t, server.joined, "no two ports are up")
	assert.ErrorContains(t, client.joined, "no two ports are up")
}

func TestForeignLinkEndsWithItsPort(t *testing.T) {
	rxe.NeedVM(t)
	p := openService(t, "rxe0", "rxe1")
	server, _ := p.join()
	rxe.Rewire(t, "ip link set veth0 down", "ip link set veth0 up")
	p.until(func() bool { return server.ended }, p.a)
	assert.ErrorContains(t, server.err, "port rxe0:1 went down")
}

func TestForeignLinkLowersItsMTU(t *testing.T) {
	// The bucket drops what is longer than itself.
	rxe.Rewire(t, "tc qdisc add dev veth1 root tbf rate 10gbit burst 3000 limit 10m", "tc qdisc del dev veth1 root")
	p := openService(t, "rxe0", "rxe1")
	server, client := p.join()
	p.exchange(server, client)
	attr, err := server.link.qp.Query()
	require.NoError(t, err)
	assert.Equal(t, 2048, attr.MTU)
}

func TestForeignLinkTakesAnotherPath(t *testing.T) {
	rxe.NeedVM(t)
	p := openService(t, "rxe0", "rxe0,rxe1")
	p.do(func() { p.b.ports[0].GIDs[0].Index = 200 }) // which its table does not have
	server, client := p.join()
	p.exchange(server, client)
	assert.Equal(t, "rxe1:1", client.link.Device())
	assert.Zero(t, p.a.ports[0].suspectUntil)
	assert.Zero(t, p.b.ports[0].suspectUntil)
}
