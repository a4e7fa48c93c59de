package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley"
)

// resendInterval is how often a request is repeated until it is done.
const resendInterval = 250 * time.Millisecond

// A router carries requests and replies. Where two ranks cannot reach each other, it goes through a third.
type router struct {
	world  *volley.Comm
	layout layout

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan message
	via     map[int]int   // by rank, how its last reply came; absent if directly
	errs    map[int]error // by rank, of the last send to it that failed
}

func newRouter(world *volley.Comm, l layout) *router {
	return &router{world: world, layout: l, waiting: map[uint64]chan message{}, via: map[int]int{}, errs: map[int]error{}}
}

// serve receives until ctx ends. accept gets each request but pings, and must not wait.
func (r *router) serve(ctx context.Context, accept func(message)) {
	buf := make([]byte, longestMessage)
	for {
		status, err := r.world.Recv(ctx, volley.AnySource, controlTag, buf)
		switch {
		case ctx.Err() != nil || errors.Is(err, volley.ErrClosed):
			return
		case errors.Is(err, volley.ErrProcFailed):
			r.world.AckFailed()
		case err != nil: // no sender is in reach just now
			pause(ctx, resendInterval)
		default:
			if m, err := decode(buf[:status.Len], r.world.Size()); err == nil { // a damaged message is repeated
				r.deliver(m, accept)
			}
		}
	}
}

func (r *router) deliver(m message, accept func(message)) {
	switch {
	case m.To != r.world.Rank():
		r.post(m.To, m)
	case m.Verb == ping:
		r.reply(m, true, result{})
	case m.Verb != "":
		accept(m)
	default:
		r.mu.Lock()
		defer r.mu.Unlock()
		select {
		case r.waiting[m.ID] <- m:
		default:
		}
	}
}

// reply goes back the way that the request came.
func (r *router) reply(request message, done bool, result result) {
	r.send(message{From: request.To, To: request.From, Via: request.Via, ID: request.ID, Done: done, Result: result})
}

func (r *router) send(m message) {
	if m.Via == nobody {
		r.post(m.To, m)
	} else {
		r.post(m.Via, m)
	}
}

// post never waits.
func (r *router) post(rank int, m message) {
	sending := r.world.Isend(rank, controlTag, m.encode())
	go func() {
		if _, err := sending.Wait(context.Background()); err != nil { // Close ends the wait
			r.noteError(rank, err)
		}
	}()
}

func (r *router) noteError(rank int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errs[rank] = err
}

func (r *router) errorOf(rank int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.errs[rank]
}

// relayOf returns the rank through which a rank last answered, or nobody.
func (r *router) relayOf(rank int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if via, relayed := r.via[rank]; relayed {
		return via
	}
	return nobody
}

func (r *router) setRelay(rank, via int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.via[rank] = via
}

// relays lists the ways to a rank in the order to try them: directly, then through the leaders from its host's on.
func (r *router) relays(rank int) []int {
	leaders, host := r.layout.leaders(), r.layout.hostOf[rank]
	return slices.DeleteFunc(slices.Concat([]int{nobody}, leaders[host:], leaders[:host]),
		func(via int) bool { return via == rank || via == r.world.Rank() })
}

func (r *router) expect() (id uint64, replies <-chan message, forget func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	id = r.lastID
	r.waiting[id] = make(chan message, 4) // a reply that finds no room is asked for again
	return id, r.waiting[id], func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.waiting, id)
	}
}

// call waits for a request to be done, for as long as the rank shows that it is alive. It fails once the rank has
// closed, or has been silent for limit. Silence is counted in ticks, so a caller that was stopped blames nobody.
func (r *router) call(ctx context.Context, rank int, v verb, o order, limit time.Duration) (result, error) {
	id, replies, forget := r.expect()
	defer forget()
	request := message{From: r.world.Rank(), To: rank, Via: r.relayOf(rank), ID: id, Verb: v, Order: o}
	r.send(request)
	ticker := time.NewTicker(resendInterval)
	defer ticker.Stop()
	for silent := 1; ; {
		select {
		case <-ctx.Done():
			return result{}, ctx.Err()
		case reply := <-replies:
			r.setRelay(rank, reply.Via)
			if reply.Done {
				return reply.Result, nil
			}
			request.Via, silent = reply.Via, 0
		case <-ticker.C:
			if err := r.errorOf(rank); errors.Is(err, volley.ErrPeerClosed) {
				return result{}, err
			} else if time.Duration(silent)*resendInterval >= limit {
				return result{}, silence(limit, err)
			}
			if silent > 0 {
				relays := r.relays(rank)
				request.Via = relays[(silent-1)%len(relays)]
			}
			silent++
			r.send(request)
		}
	}
}

func silence(limit time.Duration, cause error) error {
	if cause != nil {
		return cause
	}
	return fmt.Errorf("no answer for %v", limit)
}

// pingAny returns the first of some ranks to answer, or nobody, and the errors of those that were given up before then.
func (r *router) pingAny(ctx context.Context, ranks []int, limit time.Duration) (rank int, errs map[int]error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, errs := r.callAll(ctx, ranks, ping, limit), map[int]error{}
	for range ranks {
		a := <-answers
		if a.err == nil {
			return a.rank, errs
		}
		errs[a.rank] = a.err
	}
	return nobody, errs
}

type answer struct {
	rank int
	result
	err error
}

// callAll calls some ranks at once. The channel gets one answer for each.
func (r *router) callAll(ctx context.Context, ranks []int, v verb, limit time.Duration) <-chan answer {
	answers := make(chan answer, len(ranks))
	for _, rank := range ranks {
		go func() {
			result, err := r.call(ctx, rank, v, order{}, limit)
			answers <- answer{rank, result, err}
		}()
	}
	return answers
}
