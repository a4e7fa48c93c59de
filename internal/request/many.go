package request

import (
	"context"
	"reflect"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
)

// handle is any type defined as a Handle, so that a caller's slice is used where it lies.
type handle interface {
	~struct {
		op  *Op
		gen uint64
	}
}

// WaitAll collects and zeroes elements until none is left or one has failed.
func WaitAll[H handle](ctx context.Context, handles []H) error {
	collected, err := collectInOrder(ctx, handles)
	handles = handles[collected:]
	if err != nil || len(handles) == 0 {
		return raise(err)
	}
	engine, several := engineOf(handles)
	if several {
		for {
			if index, _, err := waitAcross(ctx, handles); index < 0 || err != nil {
				return err
			}
		}
	}
	if engine != nil {
		engine.Lock()
		defer engine.Unlock()
	}
	for waited := false; ; waited = true {
		var pending Handle
		for i := range handles {
			h := Handle(handles[i])
			if h.pending() {
				pending = h
				continue
			}
			handles[i] = H{}
			if _, err := h.collect(); err != nil {
				return err
			}
		}
		if pending.op == nil {
			return nil
		}
		if waited {
			return pending.errPending(ctx)
		}
		if err := wait(ctx, engine, handles, true); err != nil {
			return err
		}
	}
}

// collectInOrder is the quick start of WaitAll. It makes one pass, and stops where it would have to set up a full wait.
func collectInOrder[H handle](ctx context.Context, handles []H) (collected int, err error) {
	var engine *progress.Engine
	defer func() {
		if engine != nil {
			engine.Unlock()
		}
	}()
	polls := len(handles)
	for ; collected < len(handles) && err == nil; collected++ {
		h := Handle(handles[collected])
		if h.fixed() {
			handles[collected] = (H{})
			if h.op != nil {
				err = h.op.err
			}
			continue
		}
		if engine == nil {
			engine = h.op.engine
			engine.Lock()
		}
		op := h.op
		if op.engine != engine || op.generation != h.gen {
			break
		}
		switch {
		case op.done:
		case op.task == nil:
			op.pollBriefly(ctx, &polls)
		case collected == len(handles)-1 && op.waiter == nil: // no other's error could be missed meanwhile
			op.task.runIfFree(ctx)
		default:
			h.advanceBriefly(ctx)
		}
		if !op.done || op.generation != h.gen {
			break
		}
		handles[collected], err = H{}, op.err
		op.recycle()
	}
	return collected, err
}

// A brief poll that finds nothing takes as long as it does to set up a full wait for this many more handles.
const emptyPollCost = 256

// pollBriefly polls for op while there are times left. An engine that is not patient
// would rather yield first, but to set up a long wait would put that off for as long as polling does.
func (op *Op) pollBriefly(ctx context.Context, times *int) {
	e := op.engine
	for ; !op.done && *times > 0 && (e.Patient() || *times > emptyPollCost && e.Alone()) && !e.Wanted() && ctx.Err() == nil; *times-- {
		if !e.PollBriefly() {
			*times -= emptyPollCost
		}
	}
}

// advanceBriefly runs a task for as long as its messages come at once.
func (h Handle) advanceBriefly(ctx context.Context) {
	e := h.op.engine
	for more := true; more; {
		more = h.op.task.runIfFree(NoWait) && h.pending() && e.Patient() && ctx.Err() == nil && e.PollBriefly()
	}
}

// WaitAny collects and zeroes one element. Its index is -1 if it collects none.
func WaitAny[H handle](ctx context.Context, handles []H) (index int, status core.Status, err error) {
	if len(handles) > longestSearched {
		if i := findFinished(ctx, handles); i >= 0 {
			h := Handle(handles[i])
			handles[i] = H{}
			status, err = h.Wait(ctx)
			return i, status, err
		}
	}
	engine, several := engineOf(handles)
	if several {
		return waitAcross(ctx, handles)
	}
	if engine != nil {
		engine.Lock()
		defer engine.Unlock()
	}
	for waited := false; ; waited = true {
		var pending Handle
		for i := range handles {
			if h := Handle(handles[i]); h.pending() {
				pending = h
			} else if h.op != nil {
				handles[i] = H{}
				status, err = h.collect()
				return i, status, err
			}
		}
		if pending.op == nil {
			return -1, status, nil
		}
		if waited {
			return -1, status, pending.errPending(ctx)
		}
		if err := wait(ctx, engine, handles, false); err != nil {
			return -1, status, err
		}
	}
}

func engineOf[H handle](handles []H) (engine *progress.Engine, several bool) {
	for i := range handles {
		if h := Handle(handles[i]); !h.fixed() && h.op.engine != engine {
			if engine != nil {
				return nil, true
			}
			engine = h.op.engine
		}
	}
	return engine, false
}

// wait returns when all or one of handles have finished, one has failed, or ctx has ended. Each
// element is zero or pending.
func wait[H handle](ctx context.Context, engine *progress.Engine, handles []H, all bool) error {
	for i := range handles {
		if op := Handle(handles[i]).op; op != nil && op.waiter != nil {
			return errTwoWaits
		}
	}
	w := engine.NewWaiter()
	for i := range handles {
		if op := Handle(handles[i]).op; op != nil && op.waiter == nil { // it may be listed twice
			op.waiter = w
			if all {
				w.Expect()
			}
		}
	}
	if !all {
		w.Expect()
	}
	engine.Wait(ctx, w)
	for i := range handles {
		if op := Handle(handles[i]).op; op != nil {
			op.forget(w)
		}
	}
	return nil
}

// waitAcross is WaitAny for the operations of several processes, which no one lock covers.
func waitAcross[H handle](ctx context.Context, handles []H) (index int, status core.Status, err error) {
	var cases []reflect.SelectCase
	var last Handle
	for ; ; cases = cases[:0] {
		for i := range handles {
			h := Handle(handles[i])
			if h.op == nil {
				continue
			}
			h.ifPending(func() { h.op.engine.Poll() }) // Test could run a task's callback, which may block
			if !h.Pending() {
				handles[i] = H{}
				status, err = h.Wait(ctx)
				return i, status, err
			}
			last = h
			cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(h.Done())})
		}
		if len(cases) == 0 {
			return -1, status, nil
		}
		if ctx.Err() != nil && last.ifPending(func() { err = last.errPending(ctx) }) {
			return -1, status, err
		}
		reflect.Select(append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}))
	}
}
