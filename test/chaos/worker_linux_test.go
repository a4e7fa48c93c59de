package chaos_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

// A worker is a rank in a round. It checks its own data, and says what it decides.
type worker struct {
	*rank
	plan
	step  atomic.Int64
	phase atomic.Value
	fault fault // zero if it has none
	arm   func()
}

// work runs the recovery loop until a step has succeeded among just those that should be left.
func work(r *rank) {
	w := &worker{rank: r}
	r.NoError(json.Unmarshal([]byte(r.args[0]), &w.plan))
	defer w.prepareFault()()
	w.phase.Store(inTransfer)
	r.OnFailure(func(name volley.Name) {
		r.say("failed", name.Rank)
		w.reach(onFailure)
	})
	failed := r.failures()
	if w.fault.Kind == stop { // only a link can tell it what it has missed
		r.NoError(r.world.Warm(forever, w.healthy()[0]))
	}
	r.barrier() // so that no fault comes before the handlers

	for c, retry := r.world, false; ; w.step.Add(1) {
		if retry {
			w.reach(inRetry)
		}
		var err error
		retry, err = w.attempt(c)
		if err == nil && retry {
			c, err = w.recover(c)
		}
		if errors.Is(err, volley.ErrClosed) {
			r.requireExcluded(failed)
			return
		}
		r.NoError(err)
		if !retry && w.step.Load() > lastFirstStep && slices.Equal(ranksOf(c.Group()), w.side(r.me)) {
			r.Equal(w.Ranks-c.Size(), r.world.Failed().Size(), "failed: %v", ranksOf(r.world.Failed()))
			for range r.world.Failed().Size() { // Close does not wait for handlers
				<-failed
			}
			return
		}
	}
}

// consequences are the errors that a fault may cause. The last two come of a first contact across a cut.
var consequences = []error{volley.ErrProcFailed, volley.ErrRevoked, volley.ErrUnreachable, volley.ErrAbandoned}

// attempt runs one step, and reports whether it failed anywhere. Each member also clears a flag of its own.
func (w *worker) attempt(c *volley.Comm) (failed bool, err error) {
	flags := uint64(1)<<(w.Ranks+1) - 1 - 2<<w.me
	random := rand.New(rand.NewPCG(w.Seed, uint64(w.step.Load())+1))
	if err = w.transfer(c, random); err == nil {
		err = w.collective(c, random)
	}
	if err != nil {
		overslept := w.fault.Kind == stop && errors.Is(err, volley.ErrPeerClosed) // the others have finished
		w.True(overslept || slices.ContainsFunc(consequences, func(e error) bool { return errors.Is(err, e) }), "%v", err)
		w.say("error", err)
		flags &^= 1
		c.Revoke()
	}
	w.enter(inAgree)
	agreed, err := c.Agree(forever, flags)
	if err != nil && (errors.Is(err, volley.ErrClosed) || !errors.Is(err, volley.ErrProcFailed)) {
		return true, err
	}
	w.say(decided, "flags", fmt.Sprintf("%b", agreed), "failure", err != nil)
	w.Zero(agreed&^flags, "this rank's flags were left out")
	return err != nil || agreed&1 == 0, nil
}

const decided = "decided"

func (w *worker) recover(c *volley.Comm) (*volley.Comm, error) {
	w.enter(inShrink)
	survivors, err := c.Shrink(forever)
	if err == nil {
		w.say(decided, "members", ranksOf(survivors.Group()))
		w.Subset(ranksOf(survivors.Group()), w.side(w.me), "healthy ranks were lost")
		_ = c.Free() // World refuses
	}
	return survivors, err
}

func message(step int64, from, size int) []byte { return testenv.Periodic(int(step)<<8|from, size) }

func (w *worker) check(c *volley.Comm, from, size int, got []byte) {
	w.True(bytes.Equal(got, message(w.step.Load(), c.Group().Name(from).Rank, size)), "the message from member %d is damaged", from)
}

// transfer passes messages of every protocol round a ring.
func (w *worker) transfer(c *volley.Comm, random *rand.Rand) error {
	distance, size := random.IntN(c.Size()), 1+random.IntN(pick(random, 64, 16<<10, 100<<10, 1<<20))
	to, from := (c.Rank()+distance)%c.Size(), (c.Rank()+c.Size()-distance)%c.Size()
	source := pick(random, from, from, volley.AnySource)
	out, in := message(w.step.Load(), w.me, size), make([]byte, size)
	w.enter(inTransfer)
	requests := []volley.Request{c.Irecv(source, 0, in), c.Isend(to, 0, out)}
	for len(requests) > 0 {
		i, status, err := volley.WaitAny(forever, requests)
		if err != nil {
			return err
		}
		requests = slices.Delete(requests, i, i+1)
		if i == 0 && in != nil {
			w.Equal(volley.Status{Source: from, Len: size}, status)
			w.check(c, from, size, in)
			in = nil
		}
	}
	return nil
}

func (w *worker) collective(c *volley.Comm, random *rand.Rand) (err error) {
	root, size := random.IntN(c.Size()), 1+random.IntN(pick(random, 64, 64<<10))
	mine := message(w.step.Load(), w.me, size)
	w.enter(inCollective)
	switch random.IntN(5) {
	case 0:
		return c.Barrier(forever)
	case 1:
		if err = volley.Bcast(forever, c, root, mine); err == nil {
			w.check(c, root, size, mine)
		}
	case 2:
		all := make([]byte, size*c.Size())
		if err = volley.Allgather(forever, c, mine, all); err == nil {
			for from := range c.Size() {
				w.check(c, from, size, all[from*size:][:size])
			}
		}
	case 3:
		sums, want := make([]int, size/8+1), 0
		for _, rank := range ranksOf(c.Group()) {
			want += 1 << rank
		}
		if err = volley.Allreduce(forever, c, slices.Repeat([]int{1 << w.me}, len(sums)), sums, volley.Sum); err == nil {
			w.Equal([]int{want}, slices.Compact(sums))
		}
	case 4:
		var twin *volley.Comm
		if twin, err = c.Dup(forever); err == nil {
			err = twin.Free()
		}
	}
	return err
}
