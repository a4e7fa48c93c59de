package coll_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/testenv"
)

// briefly returns a context for a wait that is meant to be cut short.
func (j *job) briefly() context.Context {
	ctx, cancel := context.WithTimeout(j.ctx, 20*time.Millisecond)
	j.t.Cleanup(cancel)
	return ctx
}

func TestAConnectThatNeverBeganHasNoEffect(t *testing.T) {
	t.Parallel()
	s := setups[0]
	server, client := s.startApart(t, 1), s.startApart(t, 3)
	port := server.openPort(0)
	for impatient := range 3 {
		for rank, err := range client.errors(func(rank int) error {
			ctx := client.ctx
			if rank == impatient {
				ctx = client.briefly()
			}
			_, err := client.world(rank).Connect(ctx, 0, port.Address())
			return err
		}) {
			require.ErrorIs(t, err, map[bool]error{true: context.DeadlineExceeded, false: volley.ErrAbandoned}[rank == impatient])
		}
		client.each(func(rank int) error { return client.world(rank).Barrier(client.ctx) })
	}
	server.connect(port, client)
}

func TestNothingBreaksACommunicatorOfOne(t *testing.T) {
	t.Parallel()
	j := setups[0].startApart(t, 2)
	self := j.processes[0].Self()
	_, err := self.Connect(j.briefly(), 0, j.openPort(1).Address())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = self.CreateInter(j.briefly(), 0, j.world(0), 1, 0)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = self.Dup(testenv.Ended())
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, self.Barrier(j.ctx))
}

// One leader's messages are out of credit, so that each waits for its receive.
func TestALeaderMayFreeTheBridgeAtOnce(t *testing.T) {
	t.Parallel()
	j := setups[1].start(t, 2)
	for range 100 {
		j.world(1).Isend(0, 9, nil)
	}
	j.each(func(rank int) error {
		for range 100 {
			bridge, err := j.world(rank).Dup(j.ctx)
			if err != nil {
				return err
			}
			inter, err := j.processes[rank].Self().CreateInter(j.ctx, 0, bridge, 1-rank, 0)
			if err := errors.Join(err, bridge.Free()); err != nil {
				return err
			}
			if err := inter.Free(); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestAFailureIsNamedBeforeTheLeavingThatItCaused(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 3)
	failed := make(chan volley.Name, 1)
	j.processes[2].OnFailure(func(name volley.Name) { failed <- name })
	j.kill(1)
	<-failed
	require.NoError(t, j.processes[0].Close())
	err := volley.Bcast(j.ctx, j.world(2), 0, make([]byte, 1))
	require.ErrorIs(t, err, volley.ErrProcFailed)
	require.ErrorContains(t, err, "rank 1")
}

func TestClientsThatCrashLeaveNothingBehind(t *testing.T) {
	for _, ft := range []string{"off", "on"} {
		s := setup{params: "btl=shm tcp_if=127.0.0.1/32 ft=" + ft}
		server := s.start(t, 1)
		port, before := server.openPort(0), liveHeap()
		const clients = 200
		for range clients {
			exchange := sandbox.NewExchange(1, nil)
			p, err := volley.Init(server.ctx, append(s.options(), volley.WithModex(exchange.Member(0, "")))...)
			require.NoError(t, err)
			inter := server.connect(port, &job{processes: []*volley.Process{p}})[0]
			exchange.Kill(0)
			_, err = inter.Recv(server.ctx, 0, 0, nil)
			require.ErrorIs(t, err, volley.ErrProcFailed)
			require.NoError(t, inter.Disconnect(server.ctx))
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) { // the clients' own timers hold their memory for a moment
			assert.Less(t, (liveHeap()-before)/clients, 1000, "bytes for each client, with ft=%s", ft)
		}, testenv.Patience/4, 20*time.Millisecond)
	}
}
