package tcp

import (
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/param"
)

const defaultNagleAfter = 8

func tcpOption(t *testing.T, l *link, option int) bool {
	value, err := unix.GetsockoptInt(l.fd, unix.IPPROTO_TCP, option)
	require.NoError(t, err)
	return value != 0
}

func usesNagle(t *testing.T, l *link) bool { return !tcpOption(t, l, unix.TCP_NODELAY) }

// delayAcks puts a socket into the mode that it has after requests and replies.
func delayAcks(t *testing.T, l *link) {
	require.NoError(t, unix.SetsockoptInt(l.fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0))
}

// sendRun sends frames of one byte. Its caller is on a fake clock, so no time passes between them.
func sendRun(t *testing.T, l *link, frames int) {
	for range frames {
		require.True(t, l.Send(nil, []byte{1}))
	}
}

// startBurst sends until Nagle's algorithm is on, and returns the number of frames. That is more than the least if the kernel is slow
// to transmit.
func startBurst(t *testing.T, l *link) (frames int) {
	for ; !usesNagle(t, l); frames++ {
		require.Less(t, frames, 10_000)
		sendRun(t, l, 1)
	}
	return frames
}

// kindsWaiting returns the kinds of the next frames of sendRun, and leaves them in the socket.
func kindsWaiting(t *testing.T, l *link, frames int) (kinds []kind) {
	var waiting []byte
	for len(waiting) < frames*(prefixSize+1) {
		waiting = peek(t, l)
	}
	for frame := range slices.Chunk(waiting, prefixSize+1) {
		p, err := parsePrefix(frame)
		require.NoError(t, err)
		kinds = append(kinds, p.kind())
	}
	return kinds
}

func TestABurstAsksForAcknowledgementsBeforeItIsHeld(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	var frames int
	synctest.Test(t, func(t *testing.T) {
		frames = startBurst(t, near.link)
		sendRun(t, near.link, 3)
	})
	a.Poll(false)
	assert.Equal(t, 1, frames%defaultNagleAfter)
	want := append(slices.Repeat([]kind{frameKind}, defaultNagleAfter-1), slices.Repeat([]kind{burstKind}, 5)...)
	assert.Equal(t, want, kindsWaiting(t, far.link, frames+3)[frames-1-defaultNagleAfter:])
}

func TestWhatEndsABurst(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *recorder){
		"a poll":       func(_ *testing.T, s *recorder) { s.link.poller.Poll(false) },
		"a stream":     func(t *testing.T, s *recorder) { require.True(t, s.link.Stream(nil, []byte{1}, s)) },
		"Shutdown":     func(_ *testing.T, s *recorder) { s.link.Shutdown() },
		"a long frame": func(t *testing.T, s *recorder) { require.True(t, s.link.Send(nil, make([]byte, longestInBurst+1))) },
		"a pause": func(t *testing.T, s *recorder) {
			time.Sleep(burstGap + 1)
			sendRun(t, s.link, 1)
		},
		"a batch": func(t *testing.T, s *recorder) {
			s.link.Hold()
			sendRun(t, s.link, 2*defaultNagleAfter)
			s.link.Flush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := startPair(t)
			near, _ := a.dial(b)
			synctest.Test(t, func(t *testing.T) {
				startBurst(t, near.link)
				end(t, near)
			})
			assert.False(t, usesNagle(t, near.link))
		})
	}
}

func TestAbortSendsTheEndOfABurst(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	delayAcks(t, far.link)
	var frames int
	synctest.Test(t, func(t *testing.T) { frames = startBurst(t, near.link) })
	near.link.Abort()
	a.until(func() bool { return near.ended })
	b.until(func() bool { return far.ended })
	assert.Equal(t, frames, far.arrived)
}

func TestFeedsAndRequestsAreNeverHeld(t *testing.T) {
	for name, c := range map[string]struct {
		after   string
		between func(*link)
	}{
		"a steady feed":     {"8", func(*link) { time.Sleep(burstGap + 1) }},
		"the least setting": {"1", func(*link) { time.Sleep(burstGap + 1) }},
		"requests":          {"1", func(l *link) { l.poller.Poll(false) }},
		"turned off":        {"0", func(*link) {}},
	} {
		t.Run(name, func(t *testing.T) {
			near, _ := start(t, rankOf(0), with(t, "tcp_nagle_after", c.after)).dial(start(t, rankOf(1), param.Values{}))
			synctest.Test(t, func(t *testing.T) {
				for range 4 * defaultNagleAfter {
					sendRun(t, near.link, 1)
					require.False(t, usesNagle(t, near.link))
					c.between(near.link)
				}
			})
		})
	}
}

// TCP_CORK keeps the frames in the kernel here, as autocorking does on a network card.
func TestNoBurstIsHeldBehindFramesThatHaveNotLeft(t *testing.T) {
	a, b := startPair(t)
	near, _ := a.dial(b)
	require.NoError(t, unix.SetsockoptInt(near.link.fd, unix.IPPROTO_TCP, unix.TCP_CORK, 1))
	synctest.Test(t, func(t *testing.T) { sendRun(t, near.link, 4*defaultNagleAfter) })
	assert.False(t, usesNagle(t, near.link))

	require.NoError(t, unix.SetsockoptInt(near.link.fd, unix.IPPROTO_TCP, unix.TCP_CORK, 0))
	synctest.Test(t, func(t *testing.T) { startBurst(t, near.link) })
}

func TestABurstArrivesWithoutAPollAtItsSender(t *testing.T) {
	for _, encrypt := range []string{"auto", "on"} {
		a, b := start(t, rankOf(0), with(t, "encrypt", encrypt)), start(t, rankOf(1), param.Values{})
		near, far := a.dial(b)
		for range 2 {
			sent := far.arrived + 1
			sendRun(t, near.link, 1)
			b.until(func() bool { return far.arrived == sent })
			assert.False(t, far.link.inBurst)

			delayAcks(t, far.link)
			synctest.Test(t, func(t *testing.T) { sent += startBurst(t, near.link) })
			b.until(func() bool { return far.arrived == sent })
			assert.True(t, far.link.inBurst)
			a.Poll(false)
		}
	}
}

func TestPartOfABurstsFrameIsAcknowledgedAtOnce(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	frame := item(burstKind, 0, 100)
	for _, part := range [][]byte{frame[:50], frame[50:], frame[:2]} {
		_, err := send(near.link.fd, part)
		require.NoError(t, err)
		peek(t, far.link)
		delayAcks(t, far.link)
		require.Positive(t, b.Poll(true))
		assert.True(t, tcpOption(t, far.link, unix.TCP_QUICKACK))
	}
}

// A peer on macOS cannot hurry.
func TestBurstsNeedAPeerThatCanHurry(t *testing.T) {
	for _, hurries := range []bool{false, true} {
		p := start(t, rankOf(0), param.Values{})
		ours, theirs := net.Pipe()
		var peer sync.WaitGroup
		peer.Go(func() {
			defer theirs.Close()
			offered, err := readTerms(theirs)
			assert.NoError(t, err)
			assert.True(t, offered.Hurries)
			assert.NoError(t, writeTerms(theirs, termsHead{Hurries: hurries}, p.record))
		})
		h := &handshake{transport: p.transport, conn: &oob.Conn{Conn: ours}, link: &link{}}
		require.NoError(t, h.agree())
		peer.Wait()
		assert.Equal(t, hurries, h.link.nagleAfter > 0)
	}
}

func TestAForeignLinkHasNoBursts(t *testing.T) {
	a, b := startPair(t)
	near, far := a.dial(b)
	far.link.foreign = true
	_, err := send(near.link.fd, slices.Concat(item(frameKind, 0, 1), item(burstKind, 0, 1)))
	require.NoError(t, err)
	b.until(func() bool { return far.ended })
	assert.Equal(t, 1, far.arrived)
	assert.ErrorIs(t, far.err, errCorrupt)
}
