package bml

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
)

// A Link is a transport's link. It is also that link's [btl.Sink], and hands each frame to its client.
type Link struct {
	btl.Link
	Limits btl.Limits
	Peer   *Peer

	sinks     [marks]btl.Sink
	batchSink btl.RingSink // of the client that reads rings itself, if there is one
	placing   btl.Sink     // of the stream that is arriving

	mender    *mender // nil unless it can be resumed
	transport *transport
	bml       *BML
	busyFor   float64 // the time that its stripes would take, in no particular unit
}

func (l *Link) openSinks() {
	l.sinks[linkControl.index()] = controlSink{peer: l.Peer}
	for i, session := range l.Peer.sessions {
		if session == nil {
			continue
		}
		l.sinks[i] = session.Linked(l)
		if sink, ok := l.sinks[i].(btl.RingSink); ok {
			l.batchSink = sink
		}
	}
}

var errNoClient = errors.New("a frame for no protocol that this process runs")

func (l *Link) sinkFor(frame []byte) btl.Sink {
	if len(frame) == 0 {
		return nil
	}
	return l.sinks[Mark(frame[0]).index()]
}

// Deliver implements btl.Sink.
func (l *Link) Deliver(frame []byte) error {
	if race.Enabled {
		race.Receive(l.bml.Directory.Self())
	}
	if sink := l.sinkFor(frame); sink != nil {
		return sink.Deliver(frame)
	}
	return errNoClient
}

// DeliverBatch implements btl.RingSink.
func (l *Link) DeliverBatch(from *btl.Rings, limit int) (count int) {
	if l.batchSink == nil {
		return 0
	}
	return l.batchSink.DeliverBatch(from, limit)
}

// Place implements btl.Sink.
func (l *Link) Place(header []byte, size int) ([]byte, error) {
	l.placing = l.sinkFor(header)
	if l.placing == nil {
		return nil, errNoClient
	}
	return l.placing.Place(header, size)
}

// Placed implements btl.Sink.
func (l *Link) Placed() {
	race.Receive(l.bml.Directory.Self())
	l.placing.Placed()
}

// Ended implements btl.Sink. Silence may mean that it is this host which is cut off. Then a launcher that can tell ends this
// process, before the program has acted on the failure.
func (l *Link) Ended(err error) {
	b := l.bml
	delete(b.menders.live, l.mender)
	arbiter := b.Directory.Arbiter()
	if arbiter == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		l.end(err)
		return
	}
	b.workers.Go(func() {
		_ = arbiter.Confirm(b.ctx) // the link has ended either way
		b.Engine.Do(func() { l.end(err) })
	})
}

// end takes the link from its peer. What a broken link carried is lost, so its peer has failed. The peer ends
// only with its last link, because the others may still hold whole messages.
func (l *Link) end(err error) {
	b, p := l.bml, l.Peer
	isThis := func(other *Link) bool { return other == l }
	p.Links, p.Route = slices.DeleteFunc(slices.Clone(p.Links), isThis), slices.DeleteFunc(slices.Clone(p.Route), isThis)
	b.links--
	if p.abandoned && err != nil || b.closing && errors.Is(err, os.ErrDeadlineExceeded) {
		b.lost[p.Name] = cmp.Or(b.lost[p.Name], err)
	}
	if err != nil && p.Failure == nil {
		p.Failure = fmt.Errorf("%w: %s: %v", core.ErrProcFailed, l.transport.info.Name, err) //nolint:errorlint // a transport's errors are no part of the API
		if p.dial != nil {
			p.dial.cancel(btl.ErrGone)
		}
		if len(p.Links) > 0 {
			b.later(p.abort)
		}
	}
	p.endIfUnlinked()
	for _, sink := range l.sinks {
		if sink != nil {
			sink.Ended(cmp.Or(b.stopped, p.Err(), core.ErrPeerClosed))
		}
	}
	if b.links == 0 {
		b.InterruptAwait()
	}
}

// Epoch changes whenever the link goes on over another connection. Keys from before that are of no use.
func (l *Link) Epoch() int {
	if l.mender == nil {
		return 0
	}
	return l.mender.Epoch()
}

// Charge ends l's turn in [Peer.NextStripe], in which it was offered size bytes.
func (l *Link) Charge(size int) { l.busyFor += float64(size) / float64(max(l.Limits.Bandwidth, 1)) }
