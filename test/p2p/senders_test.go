package p2p_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

// Short sends take only their peer's lock, and the others the process's.
func TestConcurrentSendersKeepTheirOwnOrder(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		const senders = 4
		longest := a.setup.budget() / 2
		sizes := slices.Repeat([]int{8, 0, 8, 100, 8, min(9000, longest), 8, 8, 8, min(70_000, longest)}, scaled(30))
		a.together(2*senders, func(i int) (err error) {
			tag := i / 2
			if i%2 == 1 {
				return b.recvAll(tag, sizes)
			}
			for n := 0; n < len(sizes) && err == nil; n++ {
				err = []func(int, int, int) error{a.send, a.retryTrySend}[tag%2](tag, n, sizes[n])
			}
			return err
		})
	})
}

func TestSendersAtWorkAreEndedByEveryEnding(t *testing.T) {
	endings := map[error]func(j *job, a, b end){
		volley.ErrClosed:     func(_ *job, a, _ end) { _ = a.process.Close() },
		volley.ErrPeerClosed: func(_ *job, _, b end) { _ = b.process.Close() },
		volley.ErrProcFailed: func(j *job, _, _ end) { j.kill(1) },
		volley.ErrRevoked:    func(_ *job, a, _ end) { a.Revoke() },
	}
	inParallel(t, remote(), func(t *testing.T, s setup) {
		for cause, ending := range endings {
			j := s.start(t, 2)
			a, b := j.ends(0, 1)
			results := make(chan error)
			const senders = 3
			for range senders {
				go func() {
					var err error
					for err == nil {
						err = a.Send(a.ctx, a.peer, 0, nil)
					}
					results <- err
				}()
			}
			err := b.recvAll(0, make([]int, scaled(300)))
			ending(j, a, b)
			for range senders {
				if result := <-results; !errors.Is(result, cause) {
					err = errors.Join(err, result)
				}
			}
			require.NoError(t, err, "after %v", cause)
		}
	})
}
