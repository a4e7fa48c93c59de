package tree

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/oob"
)

// firstDialLimit is how long a parent tries to dial a router that it has just started, before it uses the agent instead.
const firstDialLimit = 3 * time.Second

// An outlet is a channel that may not be open yet. Its owner's lock guards it.
type outlet struct {
	channel *control.Channel
	unsent  []control.Message
	closed  bool
}

func (o *outlet) send(m control.Message) {
	switch {
	case o.closed:
	case o.channel == nil:
		o.unsent = append(o.unsent, m)
	default:
		o.channel.Send(m)
	}
}

func (o *outlet) open(channel *control.Channel) {
	o.channel = channel
	for _, m := range o.unsent {
		channel.Send(m)
	}
	o.unsent = nil
	if o.closed {
		channel.Close()
	}
}

// close hangs up after what has been sent.
func (o *outlet) close() {
	o.closed = true
	if o.channel != nil {
		o.channel.Close()
	}
}

// A link is a parent's end of its connection to a child.
type link struct {
	outlet
	*children
	id     linkID
	login  *agent.Process // nil if the child had been started already
	cancel context.CancelFunc
}

// end says farewell, and gives the child a moment to hang up, so that nothing outlives the job. The farewell does not
// wait behind orders, which are either needless now or in the next parent's backlog.
func (l *link) end(why farewell) {
	isOrder := func(m control.Message) bool {
		_, is := m.(order)
		return is
	}
	l.unsent = slices.DeleteFunc(l.unsent, isOrder)
	if l.channel != nil {
		l.channel.Skip(isOrder)
	}
	l.send(why)
	l.close()
	if l.channel == nil && (l.login != nil || why != jobEnded) {
		l.cancel()
	} else {
		time.AfterFunc(agent.ExitTimeout, l.cancel)
	}
}

// tell gives the owner news of the link, unless that has ended. The lock is not held.
func (l *link) tell(m control.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.owner.observe(m)
	}
}

// run makes the connection and carries it, and then reports why it has ended.
func (l *link) run(ctx context.Context, at *contact) {
	var err error
	if l.login != nil {
		err = l.start(ctx)
	} else {
		err = l.redial(ctx, *at)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.close()
		delete(l.links, l.id.Host)
		l.owner.observe(broken{Link: l.id, Why: err.Error(), Reset: errors.Is(err, errReset)})
	}
}

var errReset = errors.New("the connection to its router ended")

// start runs the agent, which ends as soon as the router has been dialled and has no more use for it.
func (l *link) start(ctx context.Context) error {
	loginCtx, endLogin := context.WithCancel(ctx)
	defer endLogin()
	slow := time.AfterFunc(l.LoginLimit, endLogin)
	defer slow.Stop()
	if l.isRoot { // nobody is left to try next, and the launcher has a timeout of its own
		slow.Stop()
	}
	var dialled sync.WaitGroup
	var connErr error
	loginErr := l.login.Run(loginCtx, func(from *bufio.Reader, to io.WriteCloser) error {
		at, err := readContact(from)
		if err != nil {
			return err
		}
		slow.Stop()
		dialCtx, cancel := context.WithTimeout(loginCtx, firstDialLimit)
		defer cancel()
		c, _, err := at.dial(dialCtx, l.key)
		if err != nil {
			return l.carry(control.Open(from, to), joined{l.id, at, true})
		}
		dialled.Go(func() {
			defer endLogin()
			connErr = l.carryConn(ctx, c, at)
		})
		_, _ = io.Copy(io.Discard, from)
		return agent.ErrFinished
	})
	dialled.Wait()
	if connErr != nil {
		return connErr
	}
	return loginErr
}

// redial dials a router that is running, for as long as that waits for a parent.
func (l *link) redial(ctx context.Context, at contact) error {
	dialCtx, cancel := context.WithTimeoutCause(ctx, control.DaemonLimit(l.Timeout), errors.New("no answer"))
	var watcher sync.WaitGroup
	watcher.Go(func() { l.watchDial(dialCtx) })
	var c conn
	var final bool
	var cause error
	err := oob.Persist(dialCtx, control.DaemonLimit(l.Timeout), func() (err error) {
		c, final, err = at.dial(dialCtx, l.key)
		if cause == nil || dialCtx.Err() == nil {
			cause = err
		}
		return err
	}, func(error) bool { return final })
	cancel()
	watcher.Wait()
	if err != nil {
		return fmt.Errorf("its router cannot be reached (for a firewall, see tcp_ports): %w", cause)
	}
	return l.carryConn(ctx, c, at)
}

// watchDial reports a child's silence early, since its own children may have little time left to wait.
func (l *link) watchDial(ctx context.Context) {
	interval := control.BeatInterval(l.Timeout)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for silence := interval; ; silence += interval {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if silence >= l.silenceLimit()/4 {
			l.tell(silent{l.id, silence})
		}
	}
}

func (l *link) carryConn(ctx context.Context, c conn, at contact) error {
	defer c.socket.Close()
	defer context.AfterFunc(ctx, func() { c.socket.Close() })()
	err := l.carry(control.Open(c, c), joined{l.id, at, false})
	if _, failed := errors.AsType[net.Error](err); failed || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %w", errReset, err)
	}
	return err
}

// carry returns why the channel has ended.
func (l *link) carry(channel *control.Channel, news joined) error {
	l.mu.Lock()
	l.open(channel)
	l.mu.Unlock()
	l.tell(news)
	wasSilent := false
	return channel.Listen(l.Timeout, l.receive, func(silence time.Duration) {
		isSilent := silence >= l.silenceLimit()
		if isSilent || wasSilent {
			l.tell(silent{l.id, silence})
		}
		wasSilent = isSilent
	})
}

func (l *link) receive(m control.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	switch m := m.(type) {
	case reports:
		l.owner.take(m)
	case control.Fetch:
		l.owner.fetch(m.Key, &l.outlet)
	}
}
