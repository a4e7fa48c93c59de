package notice

import (
	"slices"
	"sync"

	"github.com/volley/volley/internal/core"
)

// A Dispatcher hands one process's notices to their channels. Handlers run one at a time and in order, off
// the message path, and must not wait for anything that takes a peer's help.
type Dispatcher struct {
	send    func(peer core.Name, notice []byte)
	changed func(core.Name, core.Fate)

	mu       sync.Mutex
	queue    []arrival
	running  bool // deliverAll
	channels map[uint64]*Channel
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

// NewDispatcher returns a dispatcher whose notices leave through send, which takes over the bytes.
func NewDispatcher(send func(peer core.Name, notice []byte)) *Dispatcher {
	return &Dispatcher{send: send, channels: map[uint64]*Channel{}, expected: map[uint64]*expectation{}}
}

// Noticed takes over a notice that has arrived. It never waits.
func (d *Dispatcher) Noticed(from core.Name, notice []byte) error {
	context, n, err := parse(notice)
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.queue = append(d.queue, arrival{from: from, context: context, Notice: n})
		d.start()
	}
	return err
}

// Changed implements core.Listener.
func (d *Dispatcher) Changed(peer core.Name, fate core.Fate) {
	d.later(func() { d.changed(peer, fate) })
}

// Flush returns once the handlers have had all that has come so far.
func (d *Dispatcher) Flush() {
	d.mu.Lock()
	idle := !d.running
	d.mu.Unlock()
	if idle {
		return
	}
	done := make(chan struct{})
	d.later(func() { close(done) })
	<-done
}

func (d *Dispatcher) later(task func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue = append(d.queue, arrival{task: task})
	d.start()
}

// OnChange has handle called for each change in a peer's fate. It comes before any can happen.
func (d *Dispatcher) OnChange(handle func(core.Name, core.Fate)) { d.changed = handle }

// Expect keeps notices for a channel that is not open yet, until done is called. Others that find no
// channel are taken to be for one that has closed.
func (d *Dispatcher) Expect(context uint64) (done func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.expected[context]
	if e == nil {
		e = &expectation{}
		d.expected[context] = e
	}
	e.count++
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		e.count--
		if e.count == 0 {
			d.release(context)
			delete(d.expected, context)
		}
	}
}

// release puts a channel's early notices back, ahead of those that came later.
func (d *Dispatcher) release(context uint64) {
	if e := d.expected[context]; e != nil && e.early != nil {
		d.queue, e.early = slices.Concat(e.early, d.queue), nil
		d.start()
	}
}

func (d *Dispatcher) start() {
	if !d.running {
		d.running = true
		go d.deliverAll()
	}
}

func (d *Dispatcher) deliverAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.queue) > 0 {
		a := d.queue[0]
		d.queue = d.queue[1:]
		channel, e := d.channels[a.context], d.expected[a.context]
		if a.task == nil && channel == nil && e != nil {
			e.early = append(e.early, a)
			continue
		}
		d.mu.Unlock()
		d.deliver(channel, a)
		d.mu.Lock()
	}
	d.queue, d.running = nil, false
}

func (d *Dispatcher) deliver(channel *Channel, a arrival) {
	switch {
	case a.task != nil:
		a.task()
	case channel != nil:
		if source, member := channel.Group.Rank(a.from); member {
			channel.handle(source, a.Notice)
		}
	case a.WantsAnswer:
		d.send(a.from, Notice{Kind: NoSuchChannel, Number: a.Number}.encode(a.context))
	}
}

// A Channel is one protocol's channel among a group.
type Channel struct {
	Group      core.Group
	dispatcher *Dispatcher
	context    uint64
	handle     func(source int, n Notice)
}

// Channel returns the channel with a context id that this process has never used. It is not open yet.
func (d *Dispatcher) Channel(context uint64, group core.Group) *Channel {
	return &Channel{Group: group, dispatcher: d, context: context}
}

// Open starts to hand the channel's notices to handle.
func (c *Channel) Open(handle func(source int, n Notice)) {
	d := c.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	c.handle, d.channels[c.context] = handle, c
	d.release(c.context)
}

// Close undoes Open. One notice that was on its way to handle may still reach it.
func (c *Channel) Close() {
	c.dispatcher.mu.Lock()
	defer c.dispatcher.mu.Unlock()
	delete(c.dispatcher.channels, c.context)
}

// Send never waits. The notice arrives after the sends to that rank that have completed, unless the
// rank is gone.
func (c *Channel) Send(rank int, n Notice) {
	c.dispatcher.send(c.Group.Name(rank), n.encode(c.context))
}

// Flush is that of the channel's dispatcher.
func (c *Channel) Flush() { c.dispatcher.Flush() }
