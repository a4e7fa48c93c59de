package service

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/service/internal/wire"
)

// workers are the goroutines that run a server's handlers.
//
// At most one is on duty: it polls, and takes the calls of the clients in turn. It runs a quick handler itself, and stays on duty
// meanwhile. For any other it leaves the duty to the next worker. A timer does that for it if a quick handler blocks after all.
type workers struct {
	server *Server
	engine *progress.Engine
	ready  core.Queue[*serverConn]

	onDuty   *worker
	unpolled int    // calls that have started since one on duty last polled
	arrived  signal // the worker on duty waits for it
	summoned bool   // a worker is on its way
	idle     int
	wake     chan struct{} // for those
	stopped  bool
	work     func() // made once, so that starting a goroutine does not allocate

	started, seen uint64 // calls so far, and at the timer's last look
	timer         *time.Timer
	ticking       bool
	setAt         time.Duration // by the engine's Clock
	wary          bool          // a quick handler has blocked since that look, and others may do so for the same reason
}

type worker struct {
	call  *serverCall // whose handler it is running
	began time.Time   // or zero, if that is not timed
}

const (
	// lookTime is that between two looks at the worker on duty. An idle Go program rounds it up to a millisecond.
	lookTime = 500 * time.Microsecond
	// callsPerPoll keeps a client with many calls from hiding another's.
	callsPerPoll = 8
	// mostIdle workers stay, with the stacks that they have grown.
	mostIdle = 64
)

func (p *workers) init(s *Server) {
	p.server, p.engine, p.wake, p.work = s, s.engine, make(chan struct{}, 1), p.run
}

// offer says that c may have a call to start. It may be called from a sink.
func (p *workers) offer(c *serverConn) {
	if c.listed || !c.isRunnable() {
		return
	}
	c.listed = true
	p.ready.Push(c)
	if p.onDuty == nil {
		p.summon()
	} else {
		p.arrived.broadcast(p.engine)
	}
}

func (p *workers) summon() {
	if p.summoned || p.stopped {
		return
	}
	p.summoned = true
	p.engine.Readied()
	if p.idle == 0 {
		go p.work()
		return
	}
	p.idle--
	p.wake <- struct{}{}
}

func (p *workers) stop() {
	if p.stopped {
		return
	}
	p.stopped = true
	close(p.wake)
	p.arrived.broadcast(p.engine)
}

// run is a worker's goroutine. A handler that panics or calls runtime.Goexit ends it.
func (p *workers) run() {
	w := new(worker)
	defer func() {
		if w.call != nil {
			p.survive(w, recover())
		}
	}()
	for {
		p.engine.Lock()
		p.summoned = false
		for p.onDuty == nil && !p.stopped {
			p.serve(w)
		}
		stays := !p.stopped && p.idle < mostIdle
		if stays {
			p.idle++
		}
		p.engine.Unlock()
		if !stays {
			return
		}
		<-p.wake
	}
}

// serve does the duty, until w has finished a call without it.
func (p *workers) serve(w *worker) {
	p.onDuty = w
	for p.onDuty == w && !p.stopped {
		switch {
		case p.ready.Len() == 0:
			p.await()
			p.unpolled = 0
		case p.unpolled >= callsPerPoll:
			p.engine.PollBetween()
			p.unpolled = 0
		default:
			p.unpolled++
			p.startNext(w)
		}
	}
}

func (p *workers) await() {
	if p.engine.Patient() && p.engine.PollBriefly() && p.ready.Len() > 0 {
		return
	}
	p.arrived.wait(context.Background(), p.engine)
}

func (p *workers) startNext(w *worker) {
	c := p.ready.Pop()
	c.listed = false
	if !c.isRunnable() {
		return
	}
	k := c.waiting.Pop()
	p.offer(c)
	m := k.method
	w.call, k.running, w.began = k, true, time.Time{}
	c.running++
	p.server.active++
	p.started++
	if p.wary || !m.pace.isQuick() {
		p.resign()
	} else if !p.ticking || p.engine.Clock()-p.setAt > lookTime/2 {
		p.tick()
	}
	if m.pace.begin() {
		w.began = time.Now()
	}
	expected := m.lastReply
	p.engine.Unlock()
	status, answer := k.handle(expected)
	if !p.engine.TryLock() {
		p.engine.Lock()
	}
	p.finish(w, status, answer)
}

// resign leaves the duty vacant. Then the next call that arrives summons a worker.
func (p *workers) resign() {
	p.onDuty = nil
	if p.ready.Len() > 0 {
		p.unpolled = callsPerPoll // a slow call counts for all
		p.summon()
	} else {
		p.engine.Leave()
	}
}

func (p *workers) finish(w *worker, status wire.Status, answer []byte) {
	k := w.call
	c, m := k.conn, k.method
	if !w.began.IsZero() {
		m.pace.took(time.Since(w.began))
	}
	if status == wire.OK {
		m.lastReply = len(answer)
	}
	if k.ctx != nil {
		k.ctx.end(context.Canceled)
	}
	if k.abandoned && status != wire.Unstarted {
		status, answer = wire.Failed, nil
	}
	w.call, k.running = nil, false
	c.running--
	if c.stopped {
		k.release()
		c.forgetIfIdle()
	} else {
		k.answer(status, answer)
		p.send(w, k)
	}
	p.server.deactivate()
}

func (p *workers) send(w *worker, k *serverCall) {
	switch c := k.conn; {
	case p.onDuty == w && c.waiting.Len() > 0 && c.link.Batches():
		c.queue(k)
	case p.onDuty == w || p.onDuty == nil:
		c.send(k)
	default:
		c.sendAndLeave(k)
	}
}

// survive ends the call of a worker that cannot go on. It takes the lock.
func (p *workers) survive(w *worker, cause any) {
	p.server.links.Logger.Error("volley: a handler has panicked", "method", w.call.method.name, "panic", cause, "stack", string(debug.Stack()))
	p.engine.Do(func() {
		p.finish(w, wire.Panicked, nil)
		if p.onDuty == w || p.onDuty == nil {
			p.onDuty = nil
			p.summon()
		}
	})
}

// tick sets the timer. A worker that gets through its calls keeps putting that off, since each look wakes a thread.
func (p *workers) tick() {
	p.ticking, p.setAt = true, p.engine.Clock()
	if p.timer == nil {
		p.timer = time.AfterFunc(lookTime, p.look)
	} else {
		p.timer.Reset(lookTime)
	}
}

// look relieves a worker on duty whose handler is not quick. It takes the lock.
func (p *workers) look() {
	p.engine.Lock()
	defer p.engine.Unlock()
	w := p.stuck()
	p.wary = w != nil
	if p.wary {
		w.call.method.pace.took(lookTime)
		w.began = time.Now()
		p.resign()
	}
	p.ticking = false
	if (p.wary || p.started != p.seen) && !p.stopped {
		p.tick()
	}
	p.seen = p.started
}

// stuck returns the worker on duty if that stays in one handler for quickTime. It releases the lock meanwhile.
func (p *workers) stuck() *worker {
	w, started, since := p.onDuty, p.started, time.Now()
	for w != nil && w == p.onDuty && w.call != nil && p.started == started {
		if time.Since(since) > quickTime {
			return w
		}
		p.engine.Unlock()
		for from := time.Now(); time.Since(from) < quickTime/8; {
			continue
		}
		p.engine.Lock()
	}
	return nil
}
