package coll_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/volley/volley"
)

// These make a call in the form that the trial asks for.

func (t trial) barrier(ctx context.Context, c *volley.Comm) error {
	if t.await == nil {
		return c.Barrier(ctx)
	}
	return t.await(c.Ibarrier())
}

func (t trial) bcast(ctx context.Context, c *volley.Comm, buf []element) error {
	if t.await == nil {
		return volley.Bcast(ctx, c, t.root, buf)
	}
	return t.await(volley.Ibcast(c, t.root, buf))
}

func (t trial) reduce(ctx context.Context, c *volley.Comm, send, recv []element, op volley.Op[element]) error {
	if t.await == nil {
		return volley.Reduce(ctx, c, t.root, send, recv, op)
	}
	return t.await(volley.Ireduce(c, t.root, send, recv, op))
}

func (t trial) allreduce(ctx context.Context, c *volley.Comm, send, recv []element, op volley.Op[element]) error {
	if t.await == nil {
		return volley.Allreduce(ctx, c, send, recv, op)
	}
	return t.await(volley.Iallreduce(c, send, recv, op))
}

func (t trial) reduceScatter(ctx context.Context, c *volley.Comm, send, recv []element, op volley.Op[element]) error {
	if t.await == nil {
		return volley.ReduceScatter(ctx, c, send, recv, t.counts, op)
	}
	counts := slices.Clone(t.counts)
	request := volley.IreduceScatter(c, send, recv, counts, op)
	clear(counts) // they may be reused at once
	return t.await(request)
}

func (t trial) allgather(ctx context.Context, c *volley.Comm, send, recv []element) error {
	if t.await == nil {
		return volley.Allgather(ctx, c, send, recv)
	}
	return t.await(volley.Iallgather(c, send, recv))
}

func (t trial) alltoall(ctx context.Context, c *volley.Comm, send, recv []element) error {
	if t.await == nil {
		return volley.Alltoall(ctx, c, send, recv)
	}
	return t.await(volley.Ialltoall(c, send, recv))
}

// twoForms has the collectives that have a non-blocking form.
var twoForms = append(slices.DeleteFunc(slices.Clone(collectives), func(c collective) bool {
	return !slices.Contains([]string{"bcast", "reduce", "allreduce", "reduce_scatter", "allgather", "alltoall"}, c.name)
}), collective{"barrier", func(ctx context.Context, c *volley.Comm, t trial) error { return t.barrier(ctx, c) }})

// A started is a non-blocking call of the model. finish takes the request's result, and checks the buffers if that is nil.
type started struct {
	request volley.Request
	finish  func(result error) error
}

// start runs one of twoForms until it has its request.
func (k collective) start(c *volley.Comm, t trial) started {
	var result, verdict error
	next, stop := iter.Pull(func(yield func(volley.Request) bool) {
		t.await = func(r volley.Request) error {
			yield(r)
			return result
		}
		verdict = k.run(context.Background(), c, t)
	})
	request, _ := next()
	return started{request, func(err error) error {
		result = err
		stop()
		if verdict != nil {
			return fmt.Errorf("%s with %+v: %w", k.name, t, verdict)
		}
		return nil
	}}
}

func (s started) wait(ctx context.Context) error { return s.finish(wait(ctx, s.request)) }

func wait(ctx context.Context, r volley.Request) error {
	_, err := r.Wait(ctx)
	return err
}

func awaitDone(ctx context.Context, r volley.Request) error {
	select {
	case <-r.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A collector collects and zeroes requests until none is left, or one has failed.
type collector struct {
	name    string
	collect func(context.Context, []volley.Request) error
}

func oneByOne(collect func(context.Context, volley.Request) error) func(context.Context, []volley.Request) error {
	return func(ctx context.Context, requests []volley.Request) error {
		for i, r := range requests {
			requests[i] = volley.Request{}
			if err := collect(ctx, r); err != nil {
				return err
			}
		}
		return nil
	}
}

var collectors = []collector{
	{"Wait", oneByOne(wait)},
	{"Test", oneByOne(func(ctx context.Context, r volley.Request) error {
		for ctx.Err() == nil {
			if _, done, err := r.Test(); done {
				return err
			}
			runtime.Gosched()
		}
		return ctx.Err()
	})},
	{"Done", oneByOne(func(ctx context.Context, r volley.Request) error {
		if err := awaitDone(ctx, r); err != nil {
			return err
		}
		return wait(ctx, r)
	})},
	{"WaitAll", volley.WaitAll},
	{"WaitAny", func(ctx context.Context, requests []volley.Request) error {
		for {
			if index, _, err := volley.WaitAny(ctx, requests); index < 0 || err != nil {
				return err
			}
		}
	}},
}

// finishAll collects calls in a random order and way, and checks them.
func finishAll(ctx context.Context, random *rand.Rand, calls []started) error {
	requests := make([]volley.Request, len(calls))
	for i, place := range random.Perm(len(calls)) {
		requests[place] = calls[i].request
	}
	result := collectors[random.IntN(len(collectors))].collect(ctx, requests)
	var first error
	for _, call := range calls {
		if err := call.finish(result); first == nil {
			first = err
		}
	}
	return first
}

// runMixed makes random calls. The members of c give the same seed. Each draws for itself which calls block, one in oneIn, and when
// it collects the others.
func runMixed(ctx context.Context, c *volley.Comm, seed uint64, calls, oneIn, most int) (err error) {
	shared, own := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, uint64(1+c.Rank())))
	var pending []started
	for ; calls > 0 && err == nil; calls-- {
		t, k := drawTrial(shared, c, most), twoForms[shared.IntN(len(twoForms))]
		switch {
		case shared.IntN(4*oneIn) == 0:
			err = collectives[shared.IntN(len(collectives))].run(ctx, c, t)
		case own.IntN(oneIn) == 0:
			err = k.run(ctx, c, t)
		default:
			pending = append(pending, k.start(c, t))
		}
		if err == nil && own.IntN(4*oneIn) == 0 {
			keep := own.IntN(len(pending) + 1)
			pending, err = pending[:keep], finishAll(ctx, own, pending[keep:])
		}
	}
	return errors.Join(err, finishAll(ctx, own, pending))
}
