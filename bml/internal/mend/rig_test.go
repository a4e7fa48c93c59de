package mend

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
)

var errReset = errors.New("reset")

// A socket is one end of a simulated connection, which carries items as bytes:
//
//	| kind (1) | header's length (1) | payload's length (4) | header | payload
type socket struct {
	rig  *rig
	far  *socket
	sink btl.Sink // nil if this end has not attached

	out      []byte           // on its way to far
	lent     []btl.Completion // of the streams that it has taken
	in       []byte           // the start of an item
	placed   []byte
	packed   int
	held     bool
	stalled  bool
	broken   bool // nothing more passes
	shut     bool
	finished bool // the peer's goodbye has come
	ended    bool
}

const frameItem, streamItem, goodbyeItem, itemHead = 1, 2, 3, 6

func (s *socket) Limits() btl.Limits { return btl.Limits{MaxFrame: s.rig.maxFrame, Packed: s.packed} }
func (s *socket) Hold()              { s.held = true }
func (s *socket) Flush()             { s.held = false }
func (s *socket) Stalled() bool      { return s.stalled }
func (s *socket) Abort()             { s.broken = true }

func (s *socket) put(kind byte, header, payload []byte) bool {
	if s.shut || s.ended || len(s.out) > s.rig.room && kind != goodbyeItem {
		return false
	}
	s.out = append(binary.LittleEndian.AppendUint32(append(s.out, kind, byte(len(header))), uint32(len(payload))), header...)
	s.out = append(s.out, payload...)
	return true
}

func (s *socket) Send(header, payload []byte) bool {
	s.rig.check(len(header) <= btl.MaxHeader && len(header)+len(payload) <= s.rig.maxFrame, "a frame is too long for the carrier")
	if frames := slices.Concat(header, payload)[headerSize:]; s.packed > 0 && len(frames) > s.packed {
		_, rest := cutFrame(frames)
		s.rig.check(len(rest) == 0, "too many frames are packed together")
	}
	return s.put(frameItem, nil, slices.Concat(header, payload))
}

func (s *socket) Stream(header, payload []byte, done btl.Completion) bool {
	taken := s.put(streamItem, header, payload)
	if taken {
		s.lent = append(s.lent, done)
	}
	return taken
}

func (s *socket) Shutdown() {
	s.put(goodbyeItem, nil, nil)
	s.shut = true
}

// receive takes bytes, and returns how many have gone to one item.
func (s *socket) receive(arrived []byte) int {
	if s.shut || s.finished {
		return len(arrived)
	}
	if s.placed != nil {
		n := copy(s.placed, arrived)
		if s.placed = s.placed[n:]; len(s.placed) == 0 {
			s.placed = nil
			s.sink.Placed()
		}
		return n
	}
	n := min(len(arrived), s.wanted()-len(s.in))
	if s.in = append(s.in, arrived[:n]...); len(s.in) < s.wanted() {
		return n
	}
	var err error
	switch body := s.in[itemHead:]; s.in[0] {
	case frameItem:
		err = s.sink.Deliver(body)
	case streamItem:
		s.placed, err = s.sink.Place(body, int(binary.LittleEndian.Uint32(s.in[2:])))
	default:
		s.finished = true
	}
	s.rig.check(err == nil, "the link refused an item: %v", err)
	s.in = nil
	return n
}

// wanted is the length of the item that is arriving, without the payload of a stream.
func (s *socket) wanted() int {
	switch {
	case len(s.in) < itemHead:
		return itemHead
	case s.in[0] == streamItem:
		return itemHead + int(s.in[1])
	}
	return itemHead + int(binary.LittleEndian.Uint32(s.in[2:]))
}

// poll moves up to limit bytes to this end, and ends it if that is due.
func (s *socket) poll(limit int) {
	s.rig.check(!s.held, "a Hold without its Flush")
	if s.ended || s.sink == nil {
		return
	}
	for r := s.rig; limit > 0 && len(s.far.out) > 0 && !s.broken && !s.stalled; {
		if len(r.cuts) > 0 && r.cuts[0] == 0 {
			r.cuts, s.broken = r.cuts[1:], true
			break
		}
		n := min(limit, len(s.far.out))
		if len(r.cuts) > 0 {
			n = min(n, r.cuts[0])
		}
		n = s.receive(s.far.out[:n])
		s.far.out, limit, r.carried = s.far.out[n:], limit-n, r.carried+n
		if len(r.cuts) > 0 {
			r.cuts[0] -= n
		}
	}
	// The other end may go on for a while, unaware.
	s.broken = s.broken || (s.far.broken || s.far.sink == nil) && s.rig.IntN(8) == 0
	over := s.broken && s.rig.IntN(3) == 0 || s.finished || s.shut && (s.far.ended || s.far.shut)
	if over || len(s.out) == 0 {
		for _, done := range s.lent {
			done.Complete(nil)
		}
		s.lent = nil
	}
	if !over {
		return
	}
	s.ended = true
	if s.finished || s.shut {
		s.sink.Ended(nil)
	} else {
		s.sink.Ended(errReset)
	}
}

// An end is the user of a Link. Its sink checks what arrives against what the other end has sent.
type end struct {
	Streamer
	rig       *rig
	far       *end
	scheduled bool
	walled    bool // it cannot dial

	frames, streams [][]byte // that the link has taken
	delivered       int
	arriving        []byte
	placed          [][]byte // the buffers that have been filled, and then cleared
	completed       []error
	ended           bool
	err             error
}

func (e *end) Schedule(bool) { e.scheduled = true }

func (e *end) Deliver(frame []byte) error {
	sent := e.far.frames
	e.rig.check(!e.ended && e.delivered < len(sent) && bytes.Equal(frame, sent[e.delivered]), "frame %d is not the one that was sent", e.delivered)
	e.delivered++
	return nil
}

func (e *end) Place(header []byte, size int) ([]byte, error) {
	e.rig.check(e.arriving == nil && header[0] == byte(len(e.placed)), "stream %d is out of turn", header[0])
	e.arriving = make([]byte, size)
	return e.arriving, nil
}

func (e *end) Placed() {
	e.rig.check(bytes.Equal(e.arriving, e.far.streams[len(e.placed)]), "stream %d is damaged", len(e.placed))
	clear(e.arriving)
	e.placed, e.arriving = append(e.placed, e.arriving), nil
}

func (e *end) Ended(err error) {
	e.rig.check(!e.ended && len(e.completed) == len(e.streams), "Ended came twice, or before a completion")
	e.ended, e.err = true, err
}

// A borrowed payload is overwritten as soon as the link gives it back.
type borrowed struct {
	*end
	payload []byte
}

func (b borrowed) Complete(err error) {
	clear(b.payload)
	b.completed = append(b.completed, err)
}

func (e *end) send(size int) bool {
	frame := e.rig.noise(size)
	lent, split := slices.Clone(frame), min(size, e.rig.IntN(btl.MaxHeader+1))
	taken := e.Send(lent[:split], lent[split:])
	if clear(lent); taken {
		e.frames = append(e.frames, frame)
	}
	return taken
}

func (e *end) stream(size int) bool {
	payload := e.rig.noise(size)
	lent := slices.Clone(payload)
	taken := e.Stream([]byte{byte(len(e.streams))}, lent, borrowed{e, lent})
	if taken {
		e.streams = append(e.streams, payload)
	}
	return taken
}

func (e *end) hasAll() bool {
	return e.delivered == len(e.far.frames) && len(e.placed) == len(e.far.streams)
}

// A rig is two ends, and the network between them.
type rig struct {
	testing.TB
	*rand.Rand
	ends     [2]*end
	sockets  []*socket
	pool     Pool
	maxFrame int
	room     int   // in a socket
	cuts     []int // the bytes that pass before each
	carried  int
	down     bool // no connection can be made
}

func (r *rig) check(ok bool, format string, args ...any) {
	if !ok {
		require.FailNowf(r, "the link broke its contract", format, args...)
	}
}

var noise = func() []byte {
	b := make([]byte, 2*btl.MaxStream)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func (r *rig) noise(size int) []byte { return noise[r.IntN(btl.MaxStream):][:size] }

// newRig starts every count just before it wraps.
func newRig(t testing.TB, seed uint64, maxFrame int, cuts ...int) *rig {
	r := &rig{TB: t, Rand: rand.New(rand.NewPCG(seed, 0)), maxFrame: maxFrame, room: maxFrame, cuts: cuts}
	r.ends = [2]*end{{rig: r}, {rig: r}}
	start := count{1<<32 - 300, 1<<8 - 2}
	for i, s := range r.newConnection() {
		e := r.ends[i]
		e.far = r.ends[1-i]
		e.Link, s.sink = New(e, &r.pool, s)
		e.SetSink(e)
		e.received, e.reported = start, start
		g := &e.Link.frames
		g.start, g.acked, g.sent, g.end = start.bytes, start.bytes, start.bytes, start.bytes
		e.Link.streams = streamLog{nil, start.streams, start.streams, start.streams, start.streams}
	}
	return r
}

func (r *rig) newConnection() [2]*socket {
	packed := r.IntN(2) * r.maxFrame / 4
	pair := [2]*socket{{rig: r, packed: packed}, {rig: r, packed: packed}}
	pair[0].far, pair[1].far = pair[1], pair[0]
	r.sockets = append(slices.DeleteFunc(r.sockets, func(s *socket) bool { return s.ended || s.sink == nil }), pair[:]...)
	return pair
}

// redial attaches a new connection at the far end, and nearly always at the dialer too.
func (r *rig) redial(dialer *end) {
	pair := r.newConnection()
	pair[1].sink = dialer.far.Resume(pair[1])
	switch {
	case pair[1].sink == nil && dialer.far.Result() != nil:
		dialer.PeerGone(errReset)
		return
	case pair[1].sink == nil:
		pair[1].Shutdown()
	case r.IntN(8) == 0:
		return
	}
	pair[0].sink = dialer.Resume(pair[0])
}

// step does one thing that a poller or a dialer might.
func (r *rig) step() {
	if len(r.sockets) > 0 {
		r.sockets[r.IntN(len(r.sockets))].poll(1 + r.IntN(r.maxFrame))
	}
	e := r.ends[r.IntN(2)]
	if e.scheduled {
		e.scheduled = false
		_, more := e.Advance()
		e.scheduled = e.scheduled || more
	}
	if _, needed := e.Outage(); needed && !r.down && !e.walled && r.IntN(4) == 0 {
		r.redial(e)
	} else if needed && e.walled && e.far.ended {
		e.GiveUp(os.ErrDeadlineExceeded)
	}
}

func (r *rig) until(what string, done func() bool) {
	for steps := 0; !done(); steps++ {
		r.check(steps < 100_000, "still waiting for %s", what)
		r.step()
	}
}

func (r *rig) settle() {
	for range 500 {
		r.step()
	}
}

func (r *rig) awaitEnded() {
	r.until("both ends to end", func() bool { return r.ends[0].ended && r.ends[1].ended })
}

// cut breaks every connection.
func (r *rig) cut() {
	for _, s := range r.sockets {
		s.broken = true
	}
}
