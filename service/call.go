package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/service/internal/wire"
)

// A call is a caller's, from the start of Call or DialStream until it returns.
type call struct {
	kind     wire.Kind
	name     string
	request  []byte
	reply    []byte // as the caller gave it
	mayEnd   bool   // its context can
	deadline time.Time

	slot   *slot // nil while it waits, and once it is done
	answer arrival
	stream *stream // that it has opened
	done   bool
	err    error
	waiter *progress.Waiter

	list           *callList
	previous, next *call
}

// Call appends the answer to reply. With no connection it waits for one. It runs at most once: a request that cannot have
// reached a handler goes to the next server by itself, and any other gets ErrInterrupted. A late answer is dropped.
// After an error it returns reply as it was given.
func (c *Client) Call(ctx context.Context, name string, request, reply []byte) ([]byte, error) {
	answer, _, err := c.roundTrip(ctx, wire.Call, name, request, reply)
	if err != nil {
		return reply, c.describe("call", name, err)
	}
	return answer.assemble(), nil
}

// DialStream returns a connection with volleynet's rules. It ends with the server that accepted it.
func (c *Client) DialStream(ctx context.Context, name string) (net.Conn, error) {
	_, opened, err := c.roundTrip(ctx, wire.Open, name, nil, nil)
	if err != nil {
		return nil, c.describe("dial_stream", name, err)
	}
	return opened, nil
}

func (c *Client) describe(op, name string, err error) error {
	return opError(op, fmt.Sprintf("%.64q at %v", name, c.address), err)
}

// roundTrip takes the lock.
func (c *Client) roundTrip(ctx context.Context, kind wire.Kind, name string, request, reply []byte) (answer arrival, opened *stream, err error) {
	if err := checkName(name); err != nil {
		return answer, nil, err
	}
	var deadline time.Time
	mayEnd := ctx.Done() != nil
	if mayEnd {
		if err := ctx.Err(); err != nil {
			return answer, nil, err
		}
		deadline, _ = ctx.Deadline()
	}
	engine := c.engine
	if !engine.TryLock() {
		engine.Lock()
	}
	k := c.spare.pop()
	if k == nil {
		k = new(call)
	}
	k.kind, k.name, k.request, k.reply, k.mayEnd, k.deadline = kind, name, request, reply, mayEnd, deadline
	c.total.Pending++
	c.start(k)
	c.await(ctx, k)
	answer, opened, err = k.answer, k.stream, k.err
	c.total.Count(len(request), answer.len()-len(reply), err != nil)
	*k = call{}
	if c.spare.size < wire.MaxCalls {
		c.spare.push(k)
	}
	engine.Unlock()
	return answer, opened, err
}

func (c *Client) start(k *call) {
	conn := c.current
	if conn == nil || c.listFor(k).first != nil || !conn.takes(k) {
		c.submit(k)
	} else if s := conn.assign(k); s != nil && conn.link.Batches() && c.engine.Released() {
		conn.queue(s) // other callers are about to run, and the last of them polls
	} else if s != nil {
		conn.send(s)
	}
}

func (c *Client) await(ctx context.Context, k *call) {
	engine := c.engine
	if !k.done && engine.Patient() {
		engine.PollBriefly()
	}
	if k.done {
		return
	}
	k.waiter = engine.NewWaiter()
	k.waiter.Expect()
	engine.Wait(ctx, k.waiter)
	k.waiter = nil
	switch s := k.slot; {
	case k.done:
	case s != nil:
		k.err = ctx.Err()
		s.abandon(errors.Is(k.err, context.DeadlineExceeded))
	default:
		k.err = withObstacle(ctx.Err(), c.obstacle)
		k.list.remove(k)
		c.admit()
		engine.Expedite()
	}
}

func (c *Client) listFor(k *call) *callList {
	if len(k.request) > wire.Short {
		return &c.long
	}
	return &c.short
}

// submit has a call that no server has wait for its turn. It may be called from a sink.
func (c *Client) submit(k *call) {
	if c.closed != nil {
		c.finish(k, c.closed)
		return
	}
	c.listFor(k).push(k)
	c.admit()
	if c.current == nil {
		c.hurry()
	}
}

// admit gives the current session the waiting calls that it has room for.
func (c *Client) admit() {
	for _, list := range [...]*callList{&c.long, &c.short} {
		for list.first != nil && c.current != nil && c.current.takes(list.first) {
			if s := c.current.assign(list.pop()); s != nil {
				c.current.queue(s)
			}
		}
	}
}

func (c *Client) finish(k *call, err error) {
	k.done, k.err = true, err
	if k.waiter != nil {
		c.engine.Signal(k.waiter)
	}
}

// A callList is a queue from which a call can also leave early.
type callList struct {
	first, last *call
	size        int
}

func (l *callList) push(k *call) {
	k.list, k.previous = l, l.last
	if l.last == nil {
		l.first = k
	} else {
		l.last.next = k
	}
	l.last = k
	l.size++
}

// pop returns nil if there is none.
func (l *callList) pop() *call {
	k := l.first
	if k != nil {
		l.remove(k)
	}
	return k
}

func (l *callList) remove(k *call) {
	if k.previous == nil {
		l.first = k.next
	} else {
		k.previous.next = k.next
	}
	if k.next == nil {
		l.last = k.previous
	} else {
		k.next.previous = k.previous
	}
	k.list, k.previous, k.next = nil, nil, nil
	l.size--
}
