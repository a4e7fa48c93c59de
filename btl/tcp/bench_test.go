package tcp

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/volley/volley/btl"
)

// A spinner is one end of a link, with a goroutine to itself.
type spinner struct {
	*process
	*recorder
	payload []byte
	polls   int
}

func (s *spinner) poll() {
	s.polls++
	s.Poll(s.polls%64 == 0)
	if s.polls%4096 == 0 {
		runtime.Gosched()
	}
}

func (s *spinner) offer() bool {
	if len(s.payload) > eagerLimit {
		return s.link.Stream(s.payload[:16], s.payload, s.recorder)
	}
	return s.link.Send(nil, s.payload)
}

func (s *spinner) send() {
	for !s.offer() {
		s.poll()
	}
}

func (s *spinner) await(arrivals int) {
	for s.arrived < arrivals {
		s.poll()
	}
}

// bothEnds runs a benchmark for each size. The two functions take the number of messages.
func bothEnds(b *testing.B, sizes []int, first, second func(s *spinner, n int)) {
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			p, q := startPair(b)
			near, far := p.dial(q)
			near.countOnly, far.countOnly = true, true
			b.SetBytes(int64(size))
			b.ReportAllocs()
			b.ResetTimer()
			var other sync.WaitGroup
			other.Go(func() {
				s := &spinner{process: q, recorder: far, payload: make([]byte, size)}
				second(s, b.N)
				s.link.Shutdown()
				for !s.ended {
					s.poll()
				}
			})
			s := &spinner{process: p, recorder: near, payload: make([]byte, size)}
			first(s, b.N)
			for !s.ended {
				s.poll()
			}
			other.Wait()
		})
	}
}

// BenchmarkPingPong times round trips.
func BenchmarkPingPong(b *testing.B) {
	bothEnds(b, []int{8, eagerLimit, btl.MaxStream}, func(s *spinner, n int) {
		for i := range n {
			s.send()
			s.await(i + 1)
		}
	}, func(s *spinner, n int) {
		for i := range n {
			s.await(i + 1)
			s.send()
		}
	})
}

func BenchmarkStreaming(b *testing.B) {
	bothEnds(b, []int{8, eagerLimit, btl.MaxStream}, func(s *spinner, n int) {
		for range n {
			s.send()
		}
	}, (*spinner).await)
}

func BenchmarkBatches(b *testing.B) {
	const batch = 64
	bothEnds(b, []int{8, 1024}, func(s *spinner, n int) {
		for n > 0 {
			s.link.Hold()
			for i := 0; i < batch && n > 0 && s.offer(); i++ {
				n--
			}
			s.link.Flush()
			s.poll()
		}
	}, (*spinner).await)
}
