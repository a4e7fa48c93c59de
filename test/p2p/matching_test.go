package p2p_test

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func TestEveryKindOfSendKeepsOrder(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		random := rand.New(rand.NewPCG(1, 2))
		sizes := make([]int, scaled(2000))
		for n := range sizes {
			sizes[n] = random.IntN(2 << random.IntN(17))
		}
		a.all(func() (err error) {
			var started []volley.Request
			for n := 0; n < len(sizes) && err == nil; n++ {
				switch buf := payload(n, sizes[n]); random.IntN(8) {
				case 0:
					err = a.Send(a.ctx, a.peer, 0, buf)
				case 1:
					err = a.Ssend(a.ctx, a.peer, 0, buf)
				case 2:
					started = append(started, a.Issend(a.peer, 0, buf))
				case 3, 4:
					if sent, _ := a.TrySend(a.peer, 0, buf); sent {
						break
					}
					fallthrough
				default:
					started = append(started, a.Isend(a.peer, 0, buf))
				}
			}
			if err != nil {
				return err
			}
			return volley.WaitAll(a.ctx, started)
		}, func() error { return b.recvAll(0, sizes) })
	})
}

func TestEarliestPostedReceiveWins(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		const tag = 9
		patterns := [][2]int{{b.peer, tag}, {volley.AnySource, tag}, {b.peer, volley.AnyTag}, {volley.AnySource, volley.AnyTag}}
		random := rand.New(rand.NewPCG(3, 4))
		bystander := b.Irecv(volley.AnySource, tag+1, nil)
		var bufs [][]byte
		var sends, receives []volley.Request
		for n := range 40 {
			pattern := patterns[random.IntN(len(patterns))]
			bufs = append(bufs, make([]byte, 70_000))
			receives = append(receives, b.Irecv(pattern[0], pattern[1], bufs[n]))
		}
		size := func(n int) int { return []int{small, 70_000, 0}[n%3] }
		for n := range receives {
			sends = append(sends, a.isend(tag, n, size(n)))
		}
		for n, r := range receives {
			b.checkReceived(bufs[n], b.wait(r), tag, n, size(n))
		}
		require.NoError(t, volley.WaitAll(a.ctx, sends))
		b.stillPending(bystander)
	})
}

func TestWildcardTakesTheOldestMessage(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		tags := []int{5, 3, 5, 4, 3, 0}
		var sends []volley.Request
		for n, tag := range tags {
			sends = append(sends, a.isend(tag, n, bothSizes[n%2]))
		}
		b.expect(4, 3, large)
		buf := make([]byte, large)
		for _, n := range []int{0, 1, 2, 4, 5} {
			status, err := b.Recv(b.ctx, []int{b.peer, volley.AnySource}[n%2], volley.AnyTag, buf)
			require.NoError(t, err)
			b.checkReceived(buf, status, tags[n], n, bothSizes[n%2])
		}
		require.NoError(t, volley.WaitAll(a.ctx, sends))
	})
}

// Far more is outstanding than any budget holds, and the last send is needed first.
func TestReceivingBackwards(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		const size = 1000
		sends := make([]volley.Request, scaled(50_000))
		for n := range sends {
			sends[n] = a.isend(n, n, size)
		}
		bufs, receives := make([]byte, len(sends)*size), make([]volley.Request, len(sends))
		b.expect(len(sends)-1, len(sends)-1, size)
		for n := len(sends) - 2; n >= 0; n-- {
			receives[n] = b.Irecv(b.peer, n, bufs[n*size:][:size])
		}
		for n, r := range receives[:len(sends)-1] {
			b.checkReceived(bufs[n*size:][:size], b.wait(r), n, n, size)
		}
		require.NoError(t, volley.WaitAll(a.ctx, sends))
	})
}

// Rank 0 hears from itself, from rank 1 over shm and from rank 2 over tcp.
func startMixed(t *testing.T) *job {
	j := startWith(t, "", "", "btl=tcp")
	t.Cleanup(func() {
		for rank, transport := range []string{"self", "shm", "tcp"} {
			require.Equal(t, []string{transport}, j.transports(0, rank))
		}
	})
	return j
}

func alternating(n int) int { return []int{8, 70_000}[n%2] }

func TestAnySourceAcrossTransports(t *testing.T) {
	t.Parallel()
	for flooder := range 3 {
		t.Run(fmt.Sprint("flood from rank ", flooder), func(t *testing.T) {
			const lastTag = 1000
			j, count := startMixed(t), scaled(500)
			var finished atomic.Int32
			sender := func(rank int) func() error {
				return func() error {
					e := j.end(rank, 0)
					size := alternating
					if rank == flooder {
						size = func(int) int { return 8 }
					}
					// The flood lasts until the others have been heard to their end.
					for n := 0; n < count || rank == flooder && finished.Load() < 2; n++ {
						if err := e.send(n%lastTag, n, size(n)); err != nil {
							return err
						}
					}
					return e.send(lastTag, 0, 0)
				}
			}
			j.all(sender(0), sender(1), sender(2), func() error {
				var next [3]int
				buf := make([]byte, alternating(1))
				for turn := 0; finished.Load() < 3; turn++ {
					source := volley.AnySource
					if turn%5 == 0 && next[flooder] >= 0 {
						source = flooder
					}
					status, err := j.processes[0].World().Recv(j.ctx, source, volley.AnyTag, buf)
					if err != nil {
						return err
					}
					n := next[status.Source]
					if status.Tag == lastTag && n >= count {
						next[status.Source] = -1
						finished.Add(1)
						continue
					}
					want := volley.Status{Source: status.Source, Tag: n % lastTag, Len: alternating(n)}
					if status.Source == flooder {
						want.Len = 8
					}
					if err := verify(buf, status, want, n); err != nil {
						return err
					}
					next[status.Source]++
				}
				return nil
			})
		})
	}
}

func TestMprobeSharesMessagesAmongGoroutines(t *testing.T) {
	t.Parallel()
	const senders, receivers = 3, 4
	j, count := startMixed(t), scaled(1000)
	claims := make([]atomic.Int32, senders*count)
	var tickets atomic.Int32
	j.together(senders+receivers, func(i int) error {
		if i < senders {
			for n := i * count; n < (i+1)*count; n++ {
				if err := j.end(i, 0).send(n, n, alternating(n)); err != nil {
					return err
				}
			}
			return nil
		}
		for int(tickets.Add(1)) <= len(claims) {
			m, err := j.processes[0].World().Mprobe(j.ctx, volley.AnySource, volley.AnyTag)
			if err != nil {
				return err
			}
			buf, n := make([]byte, m.Len), m.Tag
			status, err := m.Irecv(buf).Wait(j.ctx)
			if err == nil {
				err = verify(buf, status, volley.Status{Source: n / count, Tag: n, Len: alternating(n)}, n)
			}
			if err != nil {
				return err
			}
			claims[n].Add(1)
		}
		return nil
	})
	for n := range claims {
		require.EqualValues(t, 1, claims[n].Load(), "message %d", n)
	}
}

// Over shared memory, a run of short messages is taken in one loop, which has to notice the odd ones.
func TestARunOfShortMessagesMeetsEveryKindOfReceive(t *testing.T) {
	const count, size = 60, 9
	onPairs(t, func(t *testing.T, a, b end) {
		flush(a, b)
		var bufs [count][]byte
		var receives, sends [count]volley.Request
		for n := range count {
			bufs[n] = make([]byte, size)
			if n%7 == 3 {
				bufs[n] = bufs[n][:size-1]
			}
			if n%11 != 5 { // else it is unexpected
				receives[n] = b.Irecv(b.peer, n+1, bufs[n])
			}
		}
		done := receives[count-2].Done()
		for n := range count {
			sends[n] = a.isend(n+1, n, size)
		}
		select {
		case <-done:
		case <-b.ctx.Done():
			t.Fatal("a receive never signalled")
		}
		for n := range count {
			if n%11 == 5 {
				receives[n] = b.Irecv(b.peer, n+1, bufs[n])
			}
			status, err := receives[n].Wait(b.ctx)
			if len(bufs[n]) < size {
				checkOpError(t, err, volley.ErrTruncated, b.peer, n+1)
			} else {
				require.NoError(t, err)
			}
			b.checkReceived(bufs[n], status, n+1, n, size)
		}
		require.NoError(t, volley.WaitAll(a.ctx, sends[:]))
	})
}
