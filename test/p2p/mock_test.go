package p2p_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
)

// cables is a transport such as a user might write: only frames, and none of the optional
// interfaces. Each pair of ranks gets one link for each delay.
type cables struct {
	delays      []time.Duration
	exclusivity int
	refusal     error          // for every Connect
	carried     []atomic.Int64 // bytes, by link

	mu    sync.Mutex
	ports map[btl.Name]*port
	laid  map[[2]btl.Name]bool
}

const cableFrame, cableRoom = 4 << 10, 256

var errCut = errors.New("the cable was cut")

func newCables(delays ...time.Duration) *cables {
	return &cables{
		delays: delays, exclusivity: btl.ExclusivityRDMA, carried: make([]atomic.Int64, len(delays)),
		ports: map[btl.Name]*port{}, laid: map[[2]btl.Name]bool{},
	}
}

func (c *cables) option() volley.Option {
	return volley.WithBTL(func() btl.Transport { return &port{cables: c} })
}

type port struct {
	*cables
	host  btl.Host
	plugs []*plug
}

func (p *port) Info() btl.Info { return btl.Info{Name: "cable", Exclusivity: p.exclusivity} }

func (p *port) Open(host btl.Host) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.host, p.ports[host.Self] = host, p
	return nil, nil
}

func (p *port) Connect(_ context.Context, peer btl.Name, _ []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusal != nil || p.laid[[2]btl.Name{peer, p.host.Self}] {
		return p.refusal
	}
	other := p.ports[peer]
	if other == nil {
		return btl.ErrGone
	}
	var near, far []*plug
	for i := range p.delays {
		x, y := &plug{port: p, index: i}, &plug{port: other, index: i}
		x.far, y.far = y, x
		near, far = append(near, x), append(far, y)
	}
	if other.attach(p.host.Self, far) != nil {
		return btl.ErrGone
	}
	p.laid[[2]btl.Name{p.host.Self, peer}] = true
	return p.attach(peer, near)
}

func (p *port) attach(peer btl.Name, plugs []*plug) (err error) {
	p.host.Do(func() {
		for _, l := range plugs {
			l.sink, err = p.host.Attach(peer, l)
			if err == nil {
				p.plugs = append(p.plugs, l)
			} else {
				l.Shutdown()
			}
		}
	})
	return err
}

func (p *port) Poll(bool) (work int) {
	p.plugs = slices.DeleteFunc(p.plugs, func(l *plug) bool {
		work += l.deliver()
		if l.over {
			l.sink.Ended(l.err)
			work++
		}
		return l.over
	})
	return work
}

// Arm has nothing to do, because every event calls Wake.
func (*port) Arm() bool { return true }

func (p *port) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.ports, p.host.Self)
	return nil
}

// A plug is one end of a link.
type plug struct {
	port  *port
	index int
	far   *plug
	sink  btl.Sink
	over  bool
	err   error

	mu    sync.Mutex
	inbox []parcel
}

// A parcel without a frame is the end of the link.
type parcel struct {
	due   time.Time
	frame []byte
	err   error
}

func (*plug) Limits() btl.Limits {
	return btl.Limits{MaxFrame: cableFrame, Eager: cableFrame / 2, Bandwidth: 1000}
}

func (l *plug) Send(header, payload []byte) bool {
	if l.over || !l.far.accept(parcel{frame: slices.Concat(header, payload)}) {
		return false
	}
	l.port.carried[l.index].Add(int64(len(payload)))
	return true
}

func (l *plug) accept(p parcel) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.frame != nil && len(l.inbox) >= cableRoom {
		return false
	}
	delay := l.port.delays[l.index]
	p.due = time.Now().Add(delay)
	l.inbox = append(l.inbox, p)
	if delay == 0 {
		l.port.host.Wake()
	} else if len(l.inbox) == 1 {
		time.AfterFunc(delay, l.port.host.Wake)
	}
	return true
}

func (l *plug) takeDue() []parcel {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.inbox) == 0 {
		return nil
	}
	now := time.Now()
	count := slices.IndexFunc(l.inbox, func(p parcel) bool { return p.due.After(now) })
	if count < 0 {
		count = len(l.inbox)
	} else if count > 0 {
		time.AfterFunc(l.inbox[count].due.Sub(now), l.port.host.Wake)
	}
	if count > 0 && len(l.inbox) >= cableRoom {
		l.far.port.host.Wake()
	}
	due := l.inbox[:count]
	l.inbox = l.inbox[count:]
	return due
}

func (l *plug) deliver() int {
	due := l.takeDue()
	for _, p := range due {
		if l.over {
			break
		}
		if p.frame == nil {
			l.over, l.err = true, p.err
		} else if err := l.sink.Deliver(p.frame); err != nil {
			l.end(err)
		}
	}
	return len(due)
}

func (l *plug) Shutdown() { l.end(nil) }

func (l *plug) Abort() { l.end(errCut) }

func (l *plug) end(err error) {
	if !l.over {
		l.over, l.err = true, err
		l.far.accept(parcel{err: err})
		l.port.host.Wake()
	}
}
