package p2p_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

// edgeSizes lie round the powers of two, and those less a header: every limit is one of them.
func edgeSizes() (sizes []int) {
	for size := range 130 {
		sizes = append(sizes, size)
	}
	for less := range 66 { // the frames of the smallest ring
		sizes = append(sizes, 512-less)
	}
	for power := 256; power <= 64<<10; power *= 2 {
		for _, offset := range []int{-64, -21, -20, -19, -13, -12, -11, -1, 0, 1, 43, 44, 45, 64, 65} {
			sizes = append(sizes, power+offset)
		}
	}
	for power := 128 << 10; power <= 1<<20 && !testing.Short(); power *= 2 {
		sizes = append(sizes, power-1, power, power+1)
	}
	return append(sizes, 2<<20+4097)
}

func TestEverySize(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for n, size := range edgeSizes() {
			start := a.Isend
			if n%3 == 0 {
				start = a.Issend
			}
			for _, postedFirst := range []bool{true, false} {
				buf := make([]byte, size+8)
				var send, receive volley.Request
				if postedFirst {
					receive = b.Irecv(b.peer, n, buf)
					send = start(a.peer, n, payload(n, size))
				} else {
					send = start(a.peer, n, payload(n, size))
					_, err := b.Probe(b.ctx, b.peer, n)
					require.NoError(t, err)
					receive = b.Irecv(b.peer, n, buf)
				}
				b.checkReceived(buf, b.wait(receive), n, n, size)
				require.Equal(t, make([]byte, 8), buf[size:], "past a message of %d bytes", size)
				require.Equal(t, volley.Status{Source: a.Rank(), Tag: n, Len: size}, a.wait(send))
			}
		}
	})
}

func TestEmptyMessagesAndExtremeTags(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, tag := range []int{0, volley.MaxTag} {
			a.all(func() error { return a.Ssend(a.ctx, a.peer, tag, nil) }, func() error { return b.recv(tag, 0, 0) })
			require.NoError(t, a.Send(a.ctx, a.peer, tag, nil))
			status, err := b.Recv(b.ctx, volley.AnySource, volley.AnyTag, nil)
			require.NoError(t, err)
			b.checkReceived(nil, status, tag, 0, 0)
		}
	})
}

func TestBufferIsFreeOnceSendReturns(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		sizes := slices.Repeat([]int{8, 5000, 40_000, large, 1 << 20}, scaled(20))
		a.all(func() error {
			buf := make([]byte, slices.Max(sizes))
			for n, size := range sizes {
				if err := a.Send(a.ctx, a.peer, 0, buf[:copy(buf, payload(n, size))]); err != nil {
					return err
				}
				clear(buf[:size])
			}
			return nil
		}, func() error { return b.recvAll(0, sizes) })
	})
}

// recvAll receives messages that are numbered from 0.
func (e end) recvAll(tag int, sizes []int) error {
	for n, size := range sizes {
		if err := e.recv(tag, n, size); err != nil {
			return err
		}
	}
	return nil
}

func (e end) sendAll(tag int, sizes []int) error {
	for n, size := range sizes {
		if err := e.send(tag, n, size); err != nil {
			return err
		}
	}
	return nil
}

func TestSsendWaitsForTheReceive(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for n, size := range []int{0, small, large} {
			r := a.Issend(a.peer, 1, payload(n, size))
			_, err := b.Probe(b.ctx, b.peer, 1)
			require.NoError(t, err)
			flush(b, a)
			a.stillPending(r)
			b.expect(1, n, size)
			a.wait(r)
		}
	})
}

func TestSendrecvRoundARing(t *testing.T) {
	const ranks = 3
	onJobs(t, ranks, func(_ *testing.T, j *job) {
		j.together(ranks, func(rank int) error {
			c, next, previous := j.processes[rank].World(), (rank+1)%ranks, (rank+ranks-1)%ranks
			for _, size := range []int{0, small, 1 << 20} {
				buf := make([]byte, size)
				status, err := c.Sendrecv(j.ctx, next, rank, payload(rank, size), previous, previous, buf)
				if err == nil {
					err = verify(buf, status, volley.Status{Source: previous, Tag: previous, Len: size}, previous)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestSendrecvHalvesAreIndependent(t *testing.T) {
	onJobs(t, 3, func(t *testing.T, j *job) {
		a, b := j.ends(0, 1)
		j.closeAfterContact(2, 0)
		buf := make([]byte, large)

		sent := b.isend(2, 7, large)
		status, err := a.Sendrecv(j.ctx, 2, 1, payload(0, small), 1, 2, buf)
		checkOpError(t, err, volley.ErrPeerClosed, 2, 1)
		a.checkReceived(buf, status, 2, 7, large)
		j.wait(sent)

		received := b.Irecv(0, 3, buf)
		_, err = a.Sendrecv(j.ctx, 1, 3, payload(8, large), 2, 4, nil)
		checkOpError(t, err, volley.ErrPeerClosed, 2, 4)
		b.checkReceived(buf, j.wait(received), 3, 8, large)

		sent = b.isend(6, 0, small)
		_, err = a.Sendrecv(j.ctx, 2, 5, nil, 1, 6, nil)
		require.ErrorIs(t, err, volley.ErrPeerClosed)
		require.ErrorIs(t, err, volley.ErrTruncated)
		j.wait(sent)
	})
}

func TestRecvAppend(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		var got, want []byte
		for n, size := range []int{0, 1, small, large, 0, 7} {
			r := a.isend(n, n, size)
			grown, status, err := b.RecvAppend(b.ctx, volley.AnySource, volley.AnyTag, got)
			require.NoError(t, err)
			b.checkReceived(grown[len(got):], status, n, n, size)
			got, want = grown, append(want, payload(n, size)...)
			a.wait(r)
		}
		require.True(t, bytes.Equal(want, got))

		roomy := make([]byte, 3, 3+small)
		require.NoError(t, a.send(0, 1, small))
		got, _, err := b.RecvAppend(b.ctx, b.peer, 0, roomy)
		require.NoError(t, err)
		require.Same(t, &roomy[0], &got[0], "a buffer with room is used in place")

		got, _, err = b.RecvAppend(b.briefly(), b.peer, 0, roomy)
		require.Error(t, err)
		require.Equal(t, roomy, got)
	})
}

func TestRecvAppendWritesOnlyTheMessage(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, room := range []int{small - 1, small, small + 1} {
			memory := make([]byte, 3+room)
			sent := a.Issend(a.peer, 1, payload(room, small))
			flush(a, b)
			got, status, err := b.RecvAppend(b.ctx, b.peer, 1, memory[:3])
			require.NoError(t, err)
			require.Len(t, got, 3+small)
			b.checkReceived(got[3:], status, 1, room, small)
			a.wait(sent)

			want := make([]byte, len(memory))
			if room >= small {
				copy(want[3:], payload(room, small))
			}
			require.Equal(t, want, memory)
		}
	})
}

func TestTruncation(t *testing.T) {
	const guard = 64
	onPairs(t, func(t *testing.T, a, b end) {
		for n, c := range []struct{ size, room int }{{small, 10}, {1, 0}, {1 << 20, 10}, {large, 0}, {large, large - 1}} {
			for _, start := range []func(int, int, []byte) volley.Request{a.Isend, a.Issend} {
				for _, postedFirst := range []bool{true, false} {
					buf := make([]byte, c.room+guard)
					var receive volley.Request
					if postedFirst {
						receive = b.Irecv(volley.AnySource, volley.AnyTag, buf[:c.room])
					}
					send := start(a.peer, 5, payload(n, c.size))
					if !postedFirst {
						flush(a, b)
						receive = b.Irecv(b.peer, 5, buf[:c.room])
					}
					status, err := receive.Wait(b.ctx)
					checkOpError(t, err, volley.ErrTruncated, b.peer, 5)
					b.checkReceived(buf[:c.room], status, 5, n, c.size)
					require.Equal(t, c.size, a.wait(send).Len)
					nothingSent(a, b)
					require.Equal(t, make([]byte, guard), buf[c.room:])
				}
			}
		}
	})
}

func TestSelfIsApartFromWorld(t *testing.T) {
	onJobs(t, 2, func(t *testing.T, j *job) {
		a, b := j.ends(0, 1)
		world, self := j.end(1, 1), end{b.process.Self(), j, b.process, 0}
		require.Equal(t, [2]int{0, 1}, [2]int{self.Rank(), self.Size()})
		for _, size := range bothSizes {
			sends := []volley.Request{a.isend(1, 10, size), world.isend(1, 11, size)}
			flush(a, b)
			nothingSent(self, self)
			sends = append(sends, self.isend(1, 12, size))
			self.expect(1, 12, size)
			world.expect(1, 11, size)
			b.expect(1, 10, size)
			require.NoError(t, volley.WaitAll(j.ctx, sends))
		}
		require.Equal(t, []string{"self"}, j.transports(1, 1))
	})
}

// Over shared memory, these lengths go now through the ring and now by single copy.
func TestMediumSizedMessagesArriveWholeEitherWay(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		for _, size := range []int{8<<10 + 1, 16<<10 + 1, 70_001, 128 << 10} {
			pingPong(a, b, slices.Repeat([]int{size}, 24))
		}
	})
}

// Over shared memory, a receiver reads the first two of a length from the sender's memory. It asks a sender that is awake for the next.
func TestAnnouncedMessagesArriveWholeEitherWay(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		var sizes []int
		for _, edge := range []int{32 << 10, 128 << 10, 256 << 10, 512 << 10} {
			sizes = append(sizes, slices.Repeat([]int{edge - 1, edge, edge + 1}, 4)...)
		}
		a.all(func() (err error) {
			for n := 0; n < len(sizes) && err == nil; n++ {
				err = a.Ssend(a.ctx, a.peer, 1, payload(n, sizes[n]))
			}
			return err
		}, func() error { return b.recvAll(1, sizes) })
	})
}

// Over shared memory, two shared buffers pass to and fro with such messages, and those that find none take the ring.
func TestMediumSizedMessagesCrossInUnevenBursts(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		random, ends := rand.New(rand.NewPCG(3, 4)), [2]end{a, b}
		for round := range 24 {
			var sizes [2][]int
			var sends []volley.Request
			for side, e := range ends {
				for i := range random.IntN(4) {
					sizes[side] = append(sizes[side], 8<<10+1+random.IntN(16<<10))
					sends = append(sends, e.isend(1, 8*round+4*side+i, sizes[side][i]))
				}
			}
			for side := range ends {
				for i, size := range sizes[side] {
					ends[1-side].expect(1, 8*round+4*side+i, size)
				}
			}
			for _, send := range sends {
				a.wait(send)
			}
		}
	})
}
