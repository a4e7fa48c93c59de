package service

import (
	"cmp"
	"time"

	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// This file has a subscription read the runs that a server relays.
//
// A Latest one asks for each message, so that none waits on the way while there are newer ones.

// A parcel is a run at its client.
type parcel struct {
	start           topiclog.Mark
	length, missing int
	ask             uint8 // that it answers; a topic's last message answers any
	buffer          *buffer
	records         arrival
}

func (src *source) beginRun(h wire.Header, start topiclog.Mark, piece []byte) error {
	length, p := int(h.Number), &src.arriving
	longest := max(chunkSize, int(topiclog.Span(topiclog.Longest(src.size))))
	if src.log != nil || src.allowed <= 0 || p.missing > 0 || length <= 0 || length > longest || length%8 != 0 {
		return wire.ErrCorrupt
	}
	*p = parcel{start: start, length: length, missing: length, ask: cmp.Or(h.Detail, src.feed.lastAsk), buffer: spareBuffer(length)}
	if p.buffer == nil && length <= chunkSize {
		p.buffer = newBuffer(length)
	}
	p.records.expect(p.buffer.room(), length)
	return src.takePiece(piece)
}

func (src *source) takePiece(piece []byte) error {
	p, s := &src.arriving, src.feed.subscription
	if len(piece) > p.missing || p.missing == 0 {
		return wire.ErrCorrupt
	}
	p.records.add(piece)
	p.missing -= len(piece)
	if p.missing > 0 {
		return nil
	}
	switch {
	case s.policy != Latest:
		src.allowed -= wire.RunCost(p.length)
	case src.runs.Len() > 0:
		src.runs.Pop().buffer.release()
	}
	src.runs.Push(*p)
	*p = parcel{}
	s.wake()
	return nil
}

func (s *Subscription) loadRun() (ready bool, err error) {
	src := s.source
	if s.reader.Position == src.end {
		s.askForLatest()
		if unpacked := s.isRunDue() && s.unpack(); !unpacked {
			return false, nil
		}
	}
	if !s.reader.HasNext() {
		return false, wire.ErrCorrupt
	}
	return true, nil
}

func (s *Subscription) askForLatest() {
	if s.policy == Latest && !s.asked {
		s.asked = true
		s.source.feed.askForLatest(s.reader.Mark)
	}
}

// isRunDue reports whether the next run is the one to read.
func (s *Subscription) isRunDue() bool {
	src := s.source
	return s.policy != Latest || src.feed.over || src.runs.Len() > 0 && src.runs.At(0).ask == src.feed.lastAsk
}

// settleForLess takes the answer to an earlier request, for a caller whose time is shorter than a round trip. With none it returns ended.
func (s *Subscription) settleForLess(ended error) error {
	if settled := s.asked && s.unpack(); !settled {
		return ended
	}
	s.asked = false
	s.bias.set(true)
	s.reportSoon()
	return nil
}

// unpack gives the reader the next run, if there is one.
func (s *Subscription) unpack() bool {
	src, f := s.source, s.source.feed
	if src.runs.Len() == 0 || src.runs.At(0).records.spilled != nil {
		return false
	}
	p := src.runs.Pop()
	if p.start.Count < s.reader.Count { // a Latest message can be sent twice
		p.buffer.release()
		return false
	}
	s.skipTo(p.start.Count)
	src.reading.release()
	s.reader, src.reading, src.end = topiclog.ReadRun(p.start, p.records.bytes), p.buffer, p.start.Position+uint64(p.length)
	if s.policy != Latest {
		f.owed += wire.RunCost(p.length)
	}
	if f.owed >= wire.Window(src.size)/4 {
		f.report(p.start)
	}
	return true
}

// assemble joins the pieces of the next run, if that came with no buffer at hand. It releases the lock meanwhile, and reports whether it did.
func (s *Subscription) assemble() bool {
	runs, engine := &s.source.runs, s.client.engine
	if runs.Len() == 0 || runs.At(0).records.spilled == nil {
		return false
	}
	p := *runs.At(0)
	pieces := p.records.spilled
	engine.Unlock()
	p.buffer = newBuffer(p.length)
	p.records.bytes = p.buffer.room()
	p.records.assemble()
	engine.Lock()
	if runs.At(0).records.spilled == pieces { // else a later one has taken its place
		*runs.At(0) = p
	}
	return true
}

// reportTime is the longest that a server goes without word of what has been read.
const reportTime = 10 * time.Millisecond

func (s *Subscription) reportSoon() {
	if !s.reporting {
		s.reporting = true
		s.timer.Reset(reportTime)
	}
}

// reportLate takes the lock. It leaves it to Next to start the timer again.
func (s *Subscription) reportLate() {
	engine := s.client.engine
	engine.Lock()
	defer engine.Unlock()
	s.reporting = false
	if s.closed != nil {
		return
	}
	s.bias.revoke()
	if s.log == nil {
		s.source.feed.report(s.reader.Mark)
	}
	for _, src := range s.pending { // whose servers must not take a reader with a backlog for one that has stopped
		src.feed.report(src.start)
	}
}
