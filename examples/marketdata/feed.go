package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/volley/volley"
)

const symbols = 32

// Messages are these structs as they lie in memory, and the tag says which.
type (
	tick struct{ number, symbol, price int64 }
	book struct {
		number int64 // of the last tick
		prices [symbols]int64
	}
)

const (
	tickTag     = iota
	snapshotTag // a book
	closingTag  // the last book
)

func (b *book) apply(t tick) { b.number, b.prices[t.symbol] = t.number, t.price }

func (b book) String() string {
	return fmt.Sprintf("book %08x at tick %d", crc32.ChecksumIEEE(volley.Bytes(b.prices[:])), b.number)
}

// A feed is rank 0.
type feed struct {
	comm        *volley.Comm
	book        book
	subscribers []subscriber

	tick     [1]tick // the messages, kept here so that publish does not allocate
	snapshot [1]book
}

type subscriber struct {
	rank   int
	behind bool // it has missed a tick
	err    error
}

func newFeed(comm *volley.Comm) *feed {
	f := &feed{comm: comm}
	for rank := 1; rank < comm.Size(); rank++ {
		f.subscribers = append(f.subscribers, subscriber{rank: rank})
	}
	return f
}

// publish never blocks, since TrySend waits neither for room nor for a connection.
func (f *feed) publish(symbol, price int64) {
	f.tick[0] = tick{f.book.number + 1, symbol, price}
	f.book.apply(f.tick[0])
	for i := range f.subscribers {
		s := &f.subscribers[i]
		if s.err != nil {
			continue
		}
		tag, message := tickTag, volley.Bytes(f.tick[:])
		if s.behind {
			f.snapshot[0] = f.book
			tag, message = snapshotTag, volley.Bytes(f.snapshot[:])
		}
		var sent bool
		sent, s.err = f.comm.TrySend(s.rank, tag, message)
		s.behind = !sent
	}
}

// close sends the closing prices. Its error names the readers that are gone, or did not take them in time.
func (f *feed) close(ctx context.Context) (err error) {
	closing := volley.Bytes([]book{f.book})
	var sends []volley.Request
	for _, s := range f.subscribers {
		sends = append(sends, f.comm.Issend(s.rank, closingTag, closing))
	}
	for _, send := range sends {
		_, failure := send.Wait(ctx)
		err = errors.Join(err, failure)
	}
	return err
}

// A reader keeps a copy of the book, which may be old but is always one that the feed has had.
type reader struct {
	comm             *volley.Comm
	book             book
	closed           bool
	ticks, snapshots int

	message [1]book // a tick is shorter
}

func (r *reader) next(ctx context.Context) error {
	buf := volley.Bytes(r.message[:])
	status, err := r.comm.Recv(ctx, 0, volley.AnyTag, buf)
	if err != nil {
		return err
	}
	if status.Tag != tickTag {
		r.book, r.closed = r.message[0], status.Tag == closingTag
		r.snapshots++
		return nil
	}
	t := volley.Slice[tick](buf[:status.Len])[0]
	if t.number != r.book.number+1 {
		return fmt.Errorf("tick %d follows tick %d", t.number, r.book.number)
	}
	r.book.apply(t)
	r.ticks++
	return nil
}
