package cm

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// A process whose transport has no descriptor tells its peers before it sleeps, over their links, how many
// messages it has had from each. A peer that has sent more, or once it does, answers over the link, which
// wakes the sleeper. Only peers that have answered need to be told again.
//
// No transport signals room or every step of a transfer, so while those are awaited a timer ends the sleep.
type sleep struct {
	needsDoorbell bool
	armed         bool
	untold        []*peer
	nap           time.Duration
	alarm         *time.Timer
	frame         [9]byte // scratch, so that it does not escape to the heap
}

// A doorbell is that protocol's state for one peer.
type doorbell struct {
	sent, seen int             // messages to it, and from it
	asleep     bool            // it waits to be woken
	overdue    bool            // and has missed a message
	told       bool            // that this process sleeps
	wakeUps    core.Queue[int] // words that wait for room on the link
}

const shortestNap, longestNap = 50 * time.Microsecond, 20 * time.Millisecond

// wakeUp is the word that wakes a sleeper. Any other word is one more than a count.
const wakeUp = 0

// Arm implements progress.Source.
func (l *Layer) Arm() bool {
	if l.transport == nil {
		return l.BML.Arm()
	}
	if l.stale || l.pump(1) > 0 || !l.armBulk() || !l.transport.Arm() {
		return false
	}
	for len(l.untold) > 0 {
		p := pop(&l.untold)
		p.told = true
		p.sendWakeUp(p.seen + 1)
	}
	if len(l.busy)+l.pending[sendingShort]+l.pending[sendingPiece]+l.pending[fetchingPiece] > 0 || l.catchAll == nil {
		l.setAlarm()
	}
	l.armed = l.BML.Arm()
	return l.armed
}

func (l *Layer) setAlarm() {
	l.nap = min(max(2*l.nap, shortestNap), longestNap)
	if l.alarm == nil {
		l.alarm = time.AfterFunc(l.nap, l.Engine.Wake)
	} else {
		l.alarm.Reset(l.nap)
	}
}

// disarm goes with any use of the transport outside a poll, which may undo Arm.
func (l *Layer) disarm() {
	if l.armed {
		l.armed = false
		l.Engine.Expedite()
	}
}

func (p *peer) wake() {
	if p.asleep {
		p.asleep, p.overdue = false, false
		p.sendWakeUp(wakeUp)
	}
}

func (p *peer) sendWakeUp(word int) {
	if p.Writable() {
		p.wakeUps.Push(word)
		p.Schedule(bml.CM)
		p.Flush()
	}
}

// Advance implements bml.Session. The words of the doorbell are cm's only frames:
//
//	0      1      9
//	| mark | word |
func (p *peer) Advance() (work int, more bool) {
	for ; p.wakeUps.Len() > 0; work++ {
		frame := binary.LittleEndian.AppendUint64(append(p.layer.frame[:0], byte(bml.CM)), uint64(*p.wakeUps.At(0)))
		if p.SendControl(frame, nil) == nil {
			break
		}
		p.wakeUps.Pop()
	}
	return work, p.Owes()
}

// Owes implements bml.Session.
func (p *peer) Owes() bool { return p.wakeUps.Len() > 0 }

// Linked implements bml.Session.
func (p *peer) Linked(*bml.Link) btl.Sink { return doorbellSink{peer: p} }

type doorbellSink struct {
	bml.FramesOnly
	peer *peer
}

func (s doorbellSink) Deliver(frame []byte) error {
	p := s.peer
	if len(frame) != len(p.layer.frame) {
		return errors.New("a wake-up of the wrong length")
	}
	switch word := int(binary.LittleEndian.Uint64(frame[1:])); {
	case word != wakeUp:
		p.asleep = true
		if word-1 != p.sent {
			p.overdue = true
			p.markBusy()
		}
	case p.told:
		p.told, p.layer.untold = false, append(p.layer.untold, p)
	}
	return nil
}
