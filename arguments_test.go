package volley_test

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

func errorOf[T any](_ T, err error) error { return err }

// sends makes every kind of send, and returns their errors.
func sends(ctx context.Context, c *volley.Comm, dst, tag int) map[string]error {
	buf := []byte("data")
	persistent, err := c.SendInit(dst, tag, buf)
	if err == nil {
		err = errorOf(persistent.Start().Wait(ctx))
	}
	return map[string]error{
		"Send":     c.Send(ctx, dst, tag, buf),
		"Ssend":    c.Ssend(ctx, dst, tag, buf),
		"TrySend":  errorOf(c.TrySend(dst, tag, buf)),
		"Isend":    errorOf(c.Isend(dst, tag, buf).Wait(ctx)),
		"Issend":   errorOf(c.Issend(dst, tag, buf).Wait(ctx)),
		"Sendrecv": errorOf(c.Sendrecv(ctx, dst, tag, buf, volley.ProcNull, 0, nil)),
		"SendInit": err,
	}
}

type result struct {
	status volley.Status
	err    error
}

func resultOf(status volley.Status, err error) result { return result{status, err} }

// receives makes every kind of receive and probe.
func receives(ctx context.Context, c *volley.Comm, src, tag int, buf []byte) map[string]result {
	results := map[string]result{
		"Recv":     resultOf(c.Recv(ctx, src, tag, buf)),
		"Irecv":    resultOf(c.Irecv(src, tag, buf).Wait(ctx)),
		"Probe":    resultOf(c.Probe(ctx, src, tag)),
		"Sendrecv": resultOf(c.Sendrecv(ctx, volley.ProcNull, 0, nil, src, tag, buf)),
	}
	_, status, err := c.RecvAppend(ctx, src, tag, buf)
	results["RecvAppend"] = result{status, err}
	status, _, err = c.Iprobe(src, tag)
	results["Iprobe"] = result{status, err}
	m, err := c.Mprobe(ctx, src, tag)
	results["Mprobe"] = (result{m.Status, err})
	if err == nil {
		results["Message.Irecv"] = resultOf(m.Irecv(buf).Wait(ctx))
	}
	persistent, err := c.RecvInit(src, tag, buf)
	results["RecvInit"] = (result{err: err})
	if err == nil {
		results["RecvInit"] = resultOf(persistent.Start().Wait(ctx))
	}
	return results
}

func TestBadArgumentsAreNamed(t *testing.T) {
	ctx, c := testenv.Watchdog(t), alone(t).World()
	require.NoError(t, c.Send(ctx, 0, 0, []byte("untouched")))
	check := func(call string, err error, rank, tag int, culprit string) {
		t.Helper()
		require.ErrorIs(t, err, volley.ErrInvalid, "%s(%d, %d)", call, rank, tag)
		var opErr *volley.OpError
		require.ErrorAs(t, err, &opErr, call)
		require.Equal(t, [2]int{rank, tag}, [2]int{opErr.Rank, opErr.Tag}, call)
		require.ErrorContains(t, opErr.Err, culprit, call)
	}
	checkSends := func(rank, tag int, culprit string) {
		for call, err := range sends(ctx, c, rank, tag) {
			check(call, err, rank, tag, culprit)
		}
	}
	checkAll := func(rank, tag int, culprit string) {
		checkSends(rank, tag, culprit)
		for call, r := range receives(ctx, c, rank, tag, nil) {
			check(call, r.err, rank, tag, culprit)
		}
	}
	for _, rank := range []int{-1, -2, 1, 1 << 32, math.MaxInt, math.MinInt, volley.AnyTag} {
		culprit := fmt.Sprint("rank ", rank)
		checkAll(rank, 0, culprit)
		check("Warm", c.Warm(ctx, 0, rank), rank, volley.AnyTag, culprit)
		check("Peer", errorOf(c.Peer(rank)), rank, volley.AnyTag, culprit)
	}
	for _, tag := range []int{-1, volley.MaxTag + 1, 1 << 32, math.MinInt, volley.AnySource, volley.ProcNull} {
		checkAll(0, tag, fmt.Sprint("tag ", tag))
		checkAll(volley.ProcNull, tag, fmt.Sprint("tag ", tag))
	}
	checkSends(volley.AnySource, 0, "AnySource")
	checkSends(0, volley.AnyTag, "AnyTag")
	for _, rank := range []int{volley.AnySource, volley.ProcNull} {
		require.ErrorIs(t, errorOf(c.Peer(rank)), volley.ErrInvalid)
	}
	require.ErrorIs(t, c.Warm(ctx, volley.AnySource), volley.ErrInvalid)

	got, _, err := c.RecvAppend(ctx, volley.AnySource, volley.AnyTag, nil)
	require.NoError(t, err)
	require.Equal(t, "untouched", string(got))
	_, found, err := c.Iprobe(volley.AnySource, volley.AnyTag)
	require.NoError(t, err)
	require.False(t, found)
}

func TestProcNullCompletesAtOnce(t *testing.T) {
	ended := testenv.Ended()
	c, buf := alone(t).World(), []byte("untouched")
	for call, err := range sends(ended, c, volley.ProcNull, 1) {
		require.NoError(t, err, call)
	}
	for _, tag := range []int{1, volley.AnyTag} {
		for call, r := range receives(ended, c, volley.ProcNull, tag, buf) {
			require.Equal(t, result{status: volley.Status{Source: volley.ProcNull, Tag: volley.AnyTag}}, r, call)
		}
	}
	require.Equal(t, "untouched", string(buf))

	sent, _ := c.TrySend(volley.ProcNull, 1, buf)
	_, found, _ := c.Iprobe(volley.ProcNull, 1)
	require.True(t, sent && found)
	_, found, _ = c.Iprobe(volley.AnySource, volley.AnyTag)
	require.False(t, found)
}

func TestRequestsThatAreOverFromTheStart(t *testing.T) {
	c := alone(t).World()
	for r, cause := range map[volley.Request]error{{}: nil, c.Irecv(volley.ProcNull, 0, nil): nil, c.Isend(-1, 0, nil): volley.ErrInvalid} {
		r.Cancel()
		select {
		case <-r.Done():
		default:
			t.Error("Done is not closed")
		}
		_, done, err := r.Test()
		require.True(t, done)
		require.ErrorIs(t, err, cause)
	}
	require.Equal(t, result{}, resultOf(volley.Request{}.Wait(t.Context())))

	for _, reqs := range [][]volley.Request{nil, make([]volley.Request, 3)} {
		require.NoError(t, volley.WaitAll(t.Context(), reqs))
		index, _, err := volley.WaitAny(t.Context(), reqs)
		require.NoError(t, err)
		require.Equal(t, -1, index)
	}

	reqs := []volley.Request{c.Irecv(0, 0, nil), c.Isend(-1, 0, nil)}
	require.ErrorIs(t, volley.WaitAll(testenv.Watchdog(t), reqs), volley.ErrInvalid)
	require.Equal(t, [2]bool{false, true}, [2]bool{reqs[0] == volley.Request{}, reqs[1] == volley.Request{}})
}
