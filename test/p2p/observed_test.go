package p2p_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

func TestEveryWayToSendIsCountedAndObserved(t *testing.T) {
	inParallel(t, remote(), func(t *testing.T, s setup) {
		type step struct {
			kind volley.EventKind
			send bool
		}
		var mu sync.Mutex
		steps := map[step]int{}
		observer := volley.WithObserver(func(e volley.Event) {
			mu.Lock()
			defer mu.Unlock()
			steps[step{e.Kind, e.Send}]++
		})
		const messages, bytes = 9, 4*(small+large) + small
		ctx := testenv.Watchdog(t)
		volleytest.Run(t, 2, func(_ context.Context, p *volley.Process) error {
			if p.World().Rank() == 1 {
				return receiveBothWays(ctx, p.World(), messages)
			}
			err := sendEveryWay(ctx, p.World())
			assert.Len(t, p.Stats().User, 1)
			for _, traffic := range p.Stats().User {
				assert.Equal(t, [2]uint64{messages, bytes}, [2]uint64{traffic.Messages, traffic.Bytes})
			}
			return err
		}, append(s.options(), observer, volley.WithParam("monitor", "on"))...)
		for _, each := range []step{{volley.Posted, true}, {volley.Completed, true}, {volley.Posted, false}, {volley.Completed, false}} {
			assert.Equal(t, messages, steps[each], "%+v", each)
		}
	})
}

func sendEveryWay(ctx context.Context, c *volley.Comm) (err error) {
	for _, size := range bothSizes {
		buf := make([]byte, size)
		err = errors.Join(err, c.Send(ctx, 1, 0, buf), c.Ssend(ctx, 1, 0, buf),
			volley.WaitAll(ctx, []volley.Request{c.Isend(1, 0, buf), c.Issend(1, 0, buf)}))
	}
	for sent := false; !sent && err == nil && ctx.Err() == nil; {
		sent, err = c.TrySend(1, 0, make([]byte, small))
	}
	return err
}

func receiveBothWays(ctx context.Context, c *volley.Comm, messages int) (err error) {
	buf := make([]byte, large)
	for i := 0; i < messages && err == nil; i++ {
		if i%2 == 0 {
			_, err = c.Recv(ctx, 0, 0, buf)
		} else {
			_, _, err = c.RecvAppend(ctx, 0, 0, buf[:0])
		}
	}
	return err
}
