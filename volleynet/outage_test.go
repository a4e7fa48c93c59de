package volleynet_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/tcp"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleynet"
	"github.com/volley/volley/volleytest"
)

type pollable interface {
	btl.Transport
	btl.Descriptor
}

// A flaky transport is TCP, but cannot connect during an outage.
type flaky struct {
	pollable
	outage *atomic.Bool
}

func (flaky) Info() btl.Info { return btl.Info{Name: "flaky"} }

func (f flaky) Connect(ctx context.Context, peer btl.Name, record []byte) error {
	if f.outage.Load() {
		return errors.New("no route to host")
	}
	return f.pollable.Connect(ctx, peer, record)
}

func TestARankThatWasOutOfReachCanBeDialedAndCanDial(t *testing.T) {
	t.Parallel()
	params, _, err := param.Resolve()
	require.NoError(t, err)
	for name, dialer := range map[string]int{"it is dialed": 0, "it dials": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var outage atomic.Bool
			outage.Store(true)
			ctx := testenv.Watchdog(t)
			job := volleytest.New(t, 2, volley.WithParam("btl", "flaky"), volley.WithParam("failure_timeout", "100ms"),
				volley.WithBTL(func() btl.Transport { return flaky{tcp.New(params).(pollable), &outage} }))
			world := func(rank int) *volley.Comm { return job.Process(rank).World() } // Dup would connect
			listener, err := volleynet.Listen(world(1 - dialer))
			require.NoError(t, err)
			for range 2 {
				_, err = volleynet.Dial(ctx, world(0), 1)
				require.ErrorIs(t, err, volley.ErrUnreachable)
			}

			outage.Store(false)
			client, err := volleynet.Dial(ctx, world(dialer), 1-dialer)
			require.NoError(t, err)
			server, err := listener.Accept()
			require.NoError(t, err)
			converse(t, client, server, 100)
			require.NoError(t, client.Close())
			require.Empty(t, readAll(t, server))
		})
	}
}
