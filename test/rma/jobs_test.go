package rma_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

// The second meeting has new links, to which nothing of the first may carry over.
func TestJobsThatPartAndMeetAgain(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const size = 100_000
		j := s.start(t, 1)
		j.processes = append(j.processes, s.start(t, 1).processes...)
		buffers := [][]byte{j.alloc(0, 2*size), j.alloc(1, 2*size)}
		port, err := j.processes[0].OpenPort()
		require.NoError(t, err)
		for round := range 2 {
			j.each(func(rank int) error {
				var inter *volley.Comm
				var err error
				if rank == 0 {
					inter, err = j.world(0).Accept(j.ctx, 0, port)
				} else {
					inter, err = j.world(1).Connect(j.ctx, 0, port.Address())
				}
				if err != nil {
					return err
				}
				both, err := inter.Merge(j.ctx, rank == 1)
				if err != nil {
					return err
				}
				w, err := both.NewWindow(j.ctx, size)
				if err != nil {
					return err
				}
				peer, out, in := 1-rank, buffers[rank][:size], buffers[rank][size:]
				copy(out, testenv.Noise(2*round+rank, size))
				putErr := cmp.Or(j.wait(w.Put(peer, 0, out[:1])), j.wait(w.Put(peer, 1, out[1:])))
				_, err = both.Sendrecv(j.ctx, peer, 0, out, peer, 0, in)
				return cmp.Or(putErr, err, same(testenv.Noise(2*round+peer, size), in, "the message"), same(in, w.Local(), "the window"),
					w.Free(j.ctx), both.Disconnect(j.ctx), inter.Disconnect(j.ctx))
			})
		}
	})
}
