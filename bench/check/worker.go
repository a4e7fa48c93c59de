package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys"
)

// contactSize is longer than any MTU, so that all paths that drop long packets are found in one wait.
const contactSize = 16 << 10

// A worker carries out the coordinator's requests at one rank. A new request cancels the one before.
type worker struct {
	process *volley.Process
	router  *router
	serving context.Context
	spare   chan *buffers // holds them between tests

	contacted   chan struct{}
	contactErrs map[int]error // by partner; complete once contacted is closed

	dismissed     context.Context
	markDismissed context.CancelFunc

	mu      sync.Mutex
	current *task
}

type task struct {
	request message // its latest copy, which gives the way back
	cancel  context.CancelFunc
	done    bool
	result  result
}

func startWorker(serving context.Context, p *volley.Process, r *router, l layout, limit time.Duration) *worker {
	w := &worker{
		process: p, router: r, serving: serving, spare: make(chan *buffers, 1),
		contacted: make(chan struct{}), contactErrs: map[int]error{},
	}
	w.dismissed, w.markDismissed = context.WithCancel(serving)
	go w.contact(l.partners(p.World().Rank()), limit)
	return w
}

// contact greets all partners at once, so that any number of dead links cost one timeout. Both ends send, since only
// one may be able to dial.
func (w *worker) contact(partners []int, limit time.Duration) {
	defer close(w.contacted)
	ctx, cancel := context.WithTimeout(w.serving, limit)
	defer cancel()
	world, greeting := w.process.World(), make([]byte, contactSize)
	var requests [][2]volley.Request
	for _, rank := range partners {
		requests = append(requests, [2]volley.Request{
			world.Irecv(rank, contactTag, make([]byte, contactSize)), world.Isend(rank, contactTag, greeting),
		})
	}
	for i, rank := range partners {
		_, recvErr := requests[i][0].Wait(ctx)
		_, sendErr := requests[i][1].Wait(ctx)
		switch err := cmp.Or(recvErr, sendErr); {
		case errors.Is(err, volley.ErrPending):
			w.contactErrs[rank] = fmt.Errorf("%w for %v", errStalled, limit)
		case err != nil:
			w.contactErrs[rank] = err
			w.router.noteError(rank, err)
		}
	}
}

func (w *worker) accept(request message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t := w.current; t != nil {
		switch again := request.From == t.request.From; {
		case again && request.ID < t.request.ID: // a relay has delayed it
			return
		case again && request.ID == t.request.ID:
			t.request = request
			w.router.reply(request, t.done, t.result)
			return
		}
		t.cancel()
	}
	ctx, cancel := context.WithCancel(w.serving)
	t := &task{request: request, cancel: cancel, done: request.Verb == dismiss}
	w.current = t
	w.router.reply(request, t.done, result{})
	if t.done {
		w.markDismissed()
		return
	}
	go func() {
		result := w.perform(ctx, request)
		w.mu.Lock()
		defer w.mu.Unlock()
		t.done, t.result = true, result
		w.router.reply(t.request, true, result)
	}()
}

func (w *worker) perform(ctx context.Context, request message) result {
	<-w.contacted
	if request.Verb == prepare {
		return result{Ports: sys.ActivePorts(sys.RDMADevices)}
	}
	var end End
	if err := w.contactErrs[request.Order.Peer]; err != nil {
		end.Fault = faultOf("first contact", err)
	} else {
		end = supervise(ctx, w.process, request.Order, w.spare)
	}
	if peer, err := w.process.World().Peer(request.Order.Peer); err == nil { // the layout has read it before
		end.Transports, end.Devices, end.Fallback = peer.Transports, peer.Devices, shorten(peer.Fallback)
	}
	return result{End: end}
}

func shorten(text string) string { return fmt.Sprintf("%.*s", longestText, text) }
