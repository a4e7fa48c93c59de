package notice

import (
	"slices"
	"sync"

	"github.com/volley/volley/internal/core"
)

// A Board hands one process's notices to their lines. Handlers run one at a time and in order, off
// the message path, and must not wait for anything that takes a peer's help.
type Board struct {
	send    func(peer core.Name, notice []byte)
	changed func(core.Name, core.Fate)

	mu       sync.Mutex
	queue    []arrival
	running  bool // the courier
	lines    map[uint64]*Line
	expected map[uint64]*expectation
}

type arrival struct {
	from    core.Name
	context uint64
	Notice
	task func() // instead of a notice
}

type expectation struct {
	count int
	early []arrival
}

// NewBoard returns a board whose notices leave through send, which takes over the bytes.
func NewBoard(send func(peer core.Name, notice []byte)) *Board {
	return &Board{send: send, lines: map[uint64]*Line{}, expected: map[uint64]*expectation{}}
}

// Noticed takes over a notice that has arrived. It never waits.
func (b *Board) Noticed(from core.Name, notice []byte) error {
	context, n, err := parse(notice)
	if err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.queue = append(b.queue, arrival{from: from, context: context, Notice: n})
		b.rouse()
	}
	return err
}

// Changed implements core.Listener.
func (b *Board) Changed(peer core.Name, fate core.Fate) {
	b.later(func() { b.changed(peer, fate) })
}

// Flush returns once the handlers have had all that has come so far.
func (b *Board) Flush() {
	done := make(chan struct{})
	b.later(func() { close(done) })
	<-done
}

func (b *Board) later(task func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = append(b.queue, arrival{task: task})
	b.rouse()
}

// OnChange has handle called for each change in a peer's fate. It comes before any can happen.
func (b *Board) OnChange(handle func(core.Name, core.Fate)) { b.changed = handle }

// Expect keeps notices for a line that is not open yet, until done is called. Others that find no
// line are taken to be for one that has closed.
func (b *Board) Expect(context uint64) (done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.expected[context]
	if e == nil {
		e = &expectation{}
		b.expected[context] = e
	}
	e.count++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		e.count--
		if e.count == 0 {
			b.release(context)
			delete(b.expected, context)
		}
	}
}

// release puts a line's early notices back, ahead of those that came later.
func (b *Board) release(context uint64) {
	if e := b.expected[context]; e != nil && e.early != nil {
		b.queue, e.early = slices.Concat(e.early, b.queue), nil
		b.rouse()
	}
}

func (b *Board) rouse() {
	if !b.running {
		b.running = true
		go b.deliverAll()
	}
}

func (b *Board) deliverAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.queue) > 0 {
		a := b.queue[0]
		b.queue = b.queue[1:]
		line, e := b.lines[a.context], b.expected[a.context]
		if a.task == nil && line == nil && e != nil {
			e.early = append(e.early, a)
			continue
		}
		b.mu.Unlock()
		b.deliver(line, a)
		b.mu.Lock()
	}
	b.queue, b.running = nil, false
}

func (b *Board) deliver(line *Line, a arrival) {
	switch {
	case a.task != nil:
		a.task()
	case line != nil:
		if source, member := line.Group.Rank(a.from); member {
			line.hear(source, a.Notice)
		}
	case a.WantsAnswer:
		b.send(a.from, Notice{Kind: NoSuchLine, Number: a.Number}.encode(a.context))
	}
}

// A Line is one protocol's channel among a group.
type Line struct {
	Group   core.Group
	board   *Board
	context uint64
	hear    func(source int, n Notice)
}

// Line returns the line with a context id that this process has never used. It is not open yet.
func (b *Board) Line(context uint64, group core.Group) *Line {
	return &Line{Group: group, board: b, context: context}
}

// Open starts to hand the line's notices to hear.
func (l *Line) Open(hear func(source int, n Notice)) {
	b := l.board
	b.mu.Lock()
	defer b.mu.Unlock()
	l.hear, b.lines[l.context] = hear, l
	b.release(l.context)
}

// Close undoes Open. One notice that was on its way to hear may still reach it.
func (l *Line) Close() {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	delete(l.board.lines, l.context)
}

// Send never waits. The notice arrives after the sends to that rank that have completed, unless the
// rank is gone.
func (l *Line) Send(rank int, n Notice) { l.board.send(l.Group.Name(rank), n.encode(l.context)) }

// Flush is that of the line's board.
func (l *Line) Flush() { l.board.Flush() }
