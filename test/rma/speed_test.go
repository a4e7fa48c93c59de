package rma_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

func BenchmarkWord(b *testing.B) {
	for _, s := range setups {
		j := s.start(b, 2)
		w, word, ctx := j.windows(64)[0], make([]byte, 8), context.Background()
		for _, access := range []struct {
			name string
			do   func() error
		}{
			{"Put", func() error { _, err := w.Put(1, 0, word).Wait(ctx); return err }},
			{"Get", func() error { _, err := w.Get(1, 0, word).Wait(ctx); return err }},
			{"FetchAdd", func() error { _, err := w.FetchAdd(ctx, 1, 8, 1); return err }},
			{"CompareSwap", func() error { _, err := w.CompareSwap(ctx, 1, 16, 0, 0); return err }},
		} {
			b.Run(s.name+"/"+access.name, func(b *testing.B) {
				b.ReportAllocs()
				err := access.do()
				for b.Loop() {
					err = cmp.Or(err, access.do())
				}
				require.NoError(b, err)
			})
		}
	}
}

// BenchmarkPingPong times one way. "copy" is what one core needs for the bytes alone, so the rest of a
// time with both buffers from Alloc, over half of that, is the handshake.
func BenchmarkPingPong(b *testing.B) {
	j, ctx := shm.start(b, 2), context.Background()
	for _, size := range []int{32 << 10, 64 << 10, 1 << 20} {
		from, to := j.alloc(0, size), j.alloc(0, size)
		b.Run(fmt.Sprintf("%d/copy", size), func(b *testing.B) {
			for b.Loop() {
				copy(to, from)
			}
		})
		for name, alloc := range map[string][2]bool{"both": {true, true}, "source": {true, false}, "destination": {false, true}, "neither": {}} {
			var out, in [2][]byte
			for rank := range 2 {
				out[rank], in[rank] = j.buffer(rank, size, alloc[0]), j.buffer(rank, size, alloc[1])
				copy(out[rank], testenv.Noise(rank, size))
			}
			b.Run(fmt.Sprintf("%d/%s", size, name), func(b *testing.B) {
				j.each(func(rank int) (err error) {
					for i := 0; i < b.N && err == nil; i++ {
						if i%2 == rank {
							err = j.world(rank).Send(ctx, 1-rank, 0, out[rank])
						} else {
							_, err = j.world(rank).Recv(ctx, 1-rank, 0, in[rank])
						}
					}
					return err
				})
			})
		}
	}
}

func BenchmarkAllocAndFree(b *testing.B) {
	p := setups[0].start(b, 1).processes[0]
	for _, size := range []int{64, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				buf, err := p.Alloc(size)
				if err := cmp.Or(err, p.Free(buf)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
