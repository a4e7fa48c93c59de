package actors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
)

// Dialing is the argument of Dial.
type Dialing struct {
	Place   Place
	Timeout time.Duration
}

func (p *player) Dial(d Dialing, transport *string) error {
	ctx, cancel := within(forever, d.Timeout)
	defer cancel()
	client, err := service.Dial(ctx, p.process, d.Place.Address, d.Place.options()...)
	if err != nil {
		return err
	}
	p.client.Store(client)
	*transport = client.Transport()
	return nil
}

// Crowding is the argument of Crowd.
type Crowding struct {
	Place Place
	Calls []Spec
}

// Crowd makes a client for each call, several at a time. They stay open.
func (p *player) Crowd(c Crowding, _ *None) error {
	var dialers sync.WaitGroup
	for calls := range slices.Chunk(c.Calls, 50) {
		dialers.Go(func() {
			for _, s := range calls {
				client, err := service.Dial(forever, p.process, c.Place.Address, c.Place.options()...)
				must(err)
				reply, err := client.Call(forever, s.method(), s.appendRequest(nil), nil)
				p.record(forever, s, reply, err)
			}
		})
	}
	dialers.Wait()
	return nil
}

func (p *player) CloseClient(None, *None) error { return p.client.Load().Close() }

const poison = 0xa5

// Call lends memory of its own. If the call fails, that is poisoned and closed to this process, so that a later use shows.
func (p *player) Call(s Spec, _ *None) error {
	split := headerSize + s.Request
	memory, err := unix.Mmap(-1, 0, split+s.replySize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	if p.call(p.cue(s.Number).ctx, s, s.appendRequest(memory[:0:split]), memory[split:split]) == Answered {
		return unix.Munmap(memory)
	}
	copy(memory, bytes.Repeat([]byte{poison}, len(memory)))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.guarded = append(p.guarded, memory)
	return unix.Mprotect(memory, unix.PROT_NONE)
}

// CheckBuffers finds what a device has written, which no protection stops.
func (p *player) CheckBuffers(None, *None) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, memory := range p.guarded {
		if err := unix.Mprotect(memory, unix.PROT_READ); err != nil {
			return err
		}
		if bytes.Count(memory, []byte{poison}) != len(memory) {
			return errors.New("a buffer was written to after its call had returned")
		}
	}
	return nil
}

func (p *player) call(ctx context.Context, s Spec, request, room []byte) Outcome {
	ctx, cancel := within(ctx, s.Timeout)
	defer cancel()
	reply, err := p.client.Load().Call(ctx, s.method(), request, room)
	return p.record(ctx, s, reply, err)
}

func (p *player) record(ctx context.Context, s Spec, reply []byte, err error) (o Outcome) {
	switch {
	case err == nil:
		must(s.checkReply(reply))
		o = Answered
	case errors.Is(err, service.ErrInterrupted):
		o = Interrupted
	case errors.Is(err, context.DeadlineExceeded) && s.Timeout > 0:
		o = Expired
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		o = Canceled
	case errors.Is(err, volley.ErrClosed):
		o = Closed
	default:
		must(fmt.Errorf("call %d: %w", s.Number, err))
	}
	if o == Interrupted || o == Closed {
		fmt.Println("call", s.Number, err) // for the log of a test that fails
	}
	p.ledger[s.Number].outcome.Store(uint32(o))
	return o
}
