package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/volley/volley/bench/internal/pattern"
	"github.com/volley/volley/service"
)

// A message starts with its number, in little-endian order. Numbers count from 0 for as long as the topic lasts. The last
// message of a burst also has lastBit, and every policy delivers it, since nothing overtakes it.
const (
	numberSize = 8
	lastBit    = 1 << 63
)

// A messageForm says how messages are made.
type messageForm struct {
	Size      int
	InPlace   bool
	Patterned bool // the bytes after the number depend on it; otherwise they are 0
}

func contentOf(size int, number uint64) pattern.Pattern { return pattern.Of(0, size, int(number)) }

// A publisher publishes numbered messages.
type publisher struct {
	topic *service.Topic
	next  uint64

	form   messageForm
	header uint64 // of the message that is being made
	buffer []byte
	fill   func(message []byte) // p.makeInPlace, which would otherwise be allocated for each message
}

func (p *publisher) prepare(form messageForm) {
	p.form, p.fill, p.buffer = form, p.makeInPlace, nil
	if !form.InPlace {
		p.buffer = new(buffers).newBuffer(form.Size)
		clear(p.buffer)
	}
}

// publish takes lastBit or 0. It does not allocate.
func (p *publisher) publish(ctx context.Context, last uint64) (err error) {
	p.header = p.next | last
	if p.form.InPlace {
		err = p.topic.PublishFunc(ctx, p.form.Size, p.fill)
	} else {
		binary.LittleEndian.PutUint64(p.buffer, p.header)
		if p.form.Patterned {
			contentOf(p.form.Size, p.next).Fill(p.buffer[numberSize:])
		}
		err = p.topic.Publish(ctx, p.buffer)
	}
	if err == nil {
		p.next++
	}
	return err
}

// makeInPlace writes every byte, as a real publisher has to.
func (p *publisher) makeInPlace(message []byte) {
	binary.LittleEndian.PutUint64(message, p.header)
	if p.form.Patterned {
		contentOf(p.form.Size, p.next).Fill(message[numberSize:])
	} else {
		clear(message[numberSize:])
	}
}

// A subscriber checks that each message is the one that is due, or that a gap accounts for it exactly.
type subscriber struct {
	subscription *service.Subscription
	name         string // for faults
	skips        bool   // the policy is Latest, which passes over messages with no gap
	due          uint64

	received int
	fault    string // the first
}

func subscribe(ctx context.Context, client *service.Client, policy service.Policy, name string) (*subscriber, error) {
	subscription, err := client.Subscribe(ctx, topicName, policy)
	return &subscriber{subscription: subscription, name: name, skips: policy == service.Latest}, err
}

// readBurst reads up to a message with lastBit. It goes on after a fault, and allocates only for faults and gaps.
func (s *subscriber) readBurst(ctx context.Context, form messageForm) error {
	due, received := s.due, s.received // s may share a cache line with another goroutine's
	for header := uint64(0); header&lastBit == 0; {
		message, err := s.subscription.Next(ctx)
		if err != nil {
			gap, ok := errors.AsType[*service.GapError](err)
			if !ok || gap.Restarted || s.skips {
				return err
			}
			due += gap.Missed
			continue
		}
		if len(message) < numberSize {
			return fmt.Errorf("a message of %d bytes has no number", len(message))
		}
		header = binary.LittleEndian.Uint64(message)
		number := header &^ lastBit
		if number != due && (number < due || !s.skips) {
			s.noteFault("got message %d when %d was due", number, due)
		}
		if len(message) != form.Size {
			s.noteFault("got %d bytes in message %d, and not %d", len(message), number, form.Size)
		} else if form.Patterned {
			s.checkContent(message, number)
		}
		due = number + 1
		received++
	}
	s.due, s.received = due, received
	return nil
}

func (s *subscriber) checkContent(message []byte, number uint64) {
	if offset := contentOf(len(message), number).Mismatch(message[numberSize:]); offset >= 0 {
		s.noteFault("got wrong data: size %d, message %d, byte %d", len(message), number, numberSize+offset)
	}
}

func (s *subscriber) noteFault(format string, args ...any) {
	if s.fault == "" {
		s.fault = s.name + " " + fmt.Sprintf(format, args...)
	}
}
