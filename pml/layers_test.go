package pml_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml"
	"github.com/volley/volley/volleytest"
)

// eachLayer runs a test of a rule of package base under both layers.
func eachLayer(t *testing.T, test func(ctx context.Context, t *testing.T, join func(...volley.Option) []*volley.Process)) {
	for _, layer := range []string{"ob1", "cm"} {
		t.Run(layer, func(t *testing.T) {
			pml.Offer(t, newNetwork().component("net", mtl.PrioritySoftware))
			test(testenv.Watchdog(t), t, func(opts ...volley.Option) []*volley.Process {
				job := volleytest.New(t, 2, append(opts, volley.WithParam("pml", layer))...)
				return []*volley.Process{job.Process(0), job.Process(1)}
			})
		})
	}
}

func TestBothLayersReportUnexpectedAndMatched(t *testing.T) {
	eachLayer(t, func(ctx context.Context, t *testing.T, join func(...volley.Option) []*volley.Process) {
		events := make(chan volley.EventKind, 10)
		ranks := join(volley.WithObserver(func(e volley.Event) {
			if !e.Send {
				events <- e.Kind
			}
		}))
		send := ranks[0].World().Isend(1, 7, make([]byte, 1<<17))
		_, err := ranks[1].World().Probe(ctx, 0, 7)
		require.NoError(t, err)
		_, err = ranks[1].World().Recv(ctx, 0, 7, make([]byte, 1<<17))
		require.NoError(t, err)
		_, err = send.Wait(ctx)
		require.NoError(t, err)
		require.Len(t, events, 4)
		assert.Equal(t, []volley.EventKind{volley.Unexpected, volley.Posted, volley.Matched, volley.Completed},
			[]volley.EventKind{<-events, <-events, <-events, <-events})
	})
}
