package registry

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/volley/volley/internal/core"
)

// A Client is one owner of names. It is safe for concurrent use. The root package's Registry documents its methods.
type Client struct {
	owner  uint64
	closed chan struct{}

	sending sync.Mutex // locked before mu, since an answer may arrive during a send
	branch  *Branch
	lastID  uint64
	changed bool // some request may have changed the registry

	mu    sync.Mutex
	calls map[uint64]chan<- Message
}

// NewClient returns a client of the hub.
func (h *Hub) NewClient() *Client {
	c := &Client{owner: 1 + rand.Uint64N(math.MaxUint64), closed: make(chan struct{}), calls: map[uint64]chan<- Message{}}
	c.branch = h.Branch(c.handleAnswer)
	return c
}

// Publish gives a name a value.
func (c *Client) Publish(ctx context.Context, key, value string) error {
	_, err := c.call(ctx, Message{Kind: publish, Key: key, Value: value})
	return err
}

// Lookup waits for a name's value.
func (c *Client) Lookup(ctx context.Context, key string) (string, error) {
	answer, err := c.call(ctx, Message{Kind: lookup, Key: key})
	return answer.Value, err
}

// Unpublish ends a name.
func (c *Client) Unpublish(ctx context.Context, key string) error {
	_, err := c.call(ctx, Message{Kind: unpublish, Key: key})
	return err
}

// Arith changes a counter. op is Add, Subtract, Multiply or Divide.
func (c *Client) Arith(ctx context.Context, key string, op Kind, operand int64) (int64, error) {
	answer, err := c.call(ctx, Message{Kind: op, Key: key, Number: operand})
	return answer.Number, err
}

// Await waits for a counter to reach a level.
func (c *Client) Await(ctx context.Context, key string, level int64) error {
	_, err := c.call(ctx, Message{Kind: await, Key: key, Number: level})
	return err
}

func (c *Client) call(ctx context.Context, m Message) (Message, error) {
	switch {
	case m.Key == "" || len(m.Key) > MaxKey:
		return Message{}, core.Invalidf("a key has 1 to %d bytes, and this one %d", MaxKey, len(m.Key))
	case len(m.Value) > MaxValue:
		return Message{}, core.Invalidf("key %q: a value has at most %d bytes, and this one %d", m.Key, MaxValue, len(m.Value))
	case ctx.Err() != nil:
		return Message{}, ctx.Err()
	}
	c.sending.Lock()
	if c.branch == nil {
		c.sending.Unlock()
		return Message{}, core.ErrClosed
	}
	id, answers := c.ask(m)
	c.sending.Unlock()

	var err error
	select {
	case answer := <-answers:
		return outcome(m.Key, answer)
	case <-c.closed:
		err = core.ErrClosed
	case <-ctx.Done():
		err = ctx.Err()
		if m.Kind.changes() {
			err = fmt.Errorf("%w: %w", core.ErrPending, err)
		}
	}
	c.withdraw(id, m.Kind)
	if len(answers) > 0 {
		return outcome(m.Key, <-answers)
	}
	return Message{}, err
}

// ask sends a request. The caller holds sending.
func (c *Client) ask(m Message) (id uint64, answers chan Message) {
	c.lastID++
	m.Owner, m.ID, answers = c.owner, c.lastID, make(chan Message, 1)
	c.changed = c.changed || m.Kind.changes()
	c.mu.Lock()
	c.calls[m.ID] = answers
	c.mu.Unlock()
	c.branch.Send(m)
	return m.ID, answers
}

func (c *Client) withdraw(id uint64, kind Kind) {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.mu.Lock()
	delete(c.calls, id)
	c.mu.Unlock()
	if !kind.changes() && c.branch != nil {
		c.branch.Send(Message{Kind: cancel, Owner: c.owner, ID: id})
	}
}

func (c *Client) handleAnswer(m Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.Owner == 0 {
		for _, answers := range c.calls {
			answers <- m
		}
		clear(c.calls)
	} else if answers := c.calls[m.ID]; answers != nil {
		answers <- m
		delete(c.calls, m.ID)
	}
}

func outcome(key string, answer Message) (Message, error) {
	switch answer.Kind {
	case done:
		return answer, nil
	case refused:
		return Message{}, core.Invalidf("key %q: %s", key, answer.Value)
	case unreachable:
		return Message{}, fmt.Errorf("%w: %s", core.ErrUnreachable, answer.Value)
	}
	return Message{}, fmt.Errorf("%w: %s", core.ErrProcFailed, answer.Value)
}

// Close fails the calls that are waiting. If this client has requested any change, Close waits for the registry, as
// for the peer keeper, to confirm that the changes are made and the names removed. Without patience it does not. It is called once.
func (c *Client) Close(patience *core.Patience, keeper core.Name) error {
	c.sending.Lock()
	var answers chan Message
	if c.changed && patience != nil {
		_, answers = c.ask(Message{Kind: leave})
	}
	branch := c.branch
	c.branch = nil
	c.sending.Unlock()
	close(c.closed)
	defer branch.Close()
	// If the registry is lost, the names are gone too.
	if answers == nil || core.AwaitSignal(patience, keeper, answers, func(answered bool) bool { return answered }) {
		return nil
	}
	return fmt.Errorf("the registry has not answered: %w", patience.Err())
}
