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

// A mockNetwork carries a transport such as a user might write: only frames, and none of the optional
// interfaces. Each pair of ranks gets one link for each delay.
type mockNetwork struct {
	delays       []time.Duration
	exclusivity  int
	unopened     func(rank int) error     // may be nil
	refusal      func(from, to int) error // may be nil; it is asked at every Connect, and may wait
	resetEvery   int64                    // frames; unless it is 0, the links are resumable
	halfAttached func()                   // unless it is nil, it is called in place of attaching the dialer's end
	frames       atomic.Int64
	carried      []atomic.Int64 // bytes, by link

	mu         sync.Mutex
	transports map[btl.Name]*mockTransport
	connected  map[[2]btl.Name]bool
}

const mockFrame, mockQueue = 4 << 10, 256

var errAborted = errors.New("the link was aborted")

func newMockNetwork(delays ...time.Duration) *mockNetwork {
	return &mockNetwork{
		delays: delays, exclusivity: btl.ExclusivityRDMA, carried: make([]atomic.Int64, len(delays)),
		transports: map[btl.Name]*mockTransport{}, connected: map[[2]btl.Name]bool{},
	}
}

func always(refusal error) func(from, to int) error { return func(int, int) error { return refusal } }

func (c *mockNetwork) option() volley.Option {
	return volley.WithBTL(func() btl.Transport { return &mockTransport{mockNetwork: c} })
}

type mockTransport struct {
	*mockNetwork
	host  btl.Host
	links []*mockLink
}

func (p *mockTransport) Info() btl.Info { return btl.Info{Name: "mock", Exclusivity: p.exclusivity} }

func (p *mockTransport) Open(host btl.Host) ([]byte, error) {
	if p.unopened != nil && p.unopened(host.Self.Rank) != nil {
		return nil, p.unopened(host.Self.Rank)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.host, p.transports[host.Self] = host, p
	return nil, nil
}

func (p *mockTransport) Connect(_ context.Context, peer btl.Name, _ []byte) error {
	var refusal error
	if p.refusal != nil {
		refusal = p.refusal(p.host.Self.Rank, peer.Rank)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.connected[[2]btl.Name{peer, p.host.Self}] {
		return nil
	} else if refusal != nil {
		return refusal
	}
	other := p.transports[peer]
	if other == nil {
		return btl.ErrGone
	}
	var near, far []*mockLink
	for i := range p.delays {
		x, y := &mockLink{owner: p, index: i}, &mockLink{owner: other, index: i}
		x.far, y.far = y, x
		near, far = append(near, x), append(far, y)
	}
	if other.attach(p.host.Self, far) != nil {
		return btl.ErrGone
	}
	p.connected[[2]btl.Name{p.host.Self, peer}] = true
	if p.halfAttached != nil {
		p.host.Do(near[0].Abort)
		p.halfAttached()
		return btl.ErrPassing
	}
	return p.attach(peer, near)
}

func (p *mockTransport) attach(peer btl.Name, links []*mockLink) (err error) {
	p.host.Do(func() {
		for _, l := range links {
			var link btl.Link = l
			if p.resetEvery > 0 {
				link = resumableLink{l}
			}
			l.sink, err = p.host.Attach(peer, link)
			switch {
			case err == nil:
				p.links = append(p.links, l)
			case errors.Is(err, btl.ErrGone):
				l.Abort()
			default:
				l.Shutdown()
			}
		}
	})
	return err
}

func (p *mockTransport) Poll(bool) (work int) {
	p.links = slices.DeleteFunc(p.links, func(l *mockLink) bool {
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
func (*mockTransport) Arm() bool { return true }

func (p *mockTransport) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.transports, p.host.Self)
	return nil
}

// A mockLink is one end of a link.
type mockLink struct {
	owner    *mockTransport
	index    int
	far      *mockLink
	sink     btl.Sink
	over     bool
	replaced bool // the network's lock guards it
	err      error

	mu    sync.Mutex
	inbox []packet
}

// A packet without a frame is the end of the link.
type packet struct {
	due   time.Time
	frame []byte
	err   error
}

func (*mockLink) Limits() btl.Limits {
	return btl.Limits{MaxFrame: mockFrame, Eager: mockFrame / 2, Bandwidth: 1000}
}

func (l *mockLink) Send(header, payload []byte) bool {
	if l.over || !l.far.accept(packet{frame: slices.Concat(header, payload)}) {
		return false
	}
	l.owner.carried[l.index].Add(int64(len(payload)))
	return true
}

func (l *mockLink) accept(p packet) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.frame != nil && len(l.inbox) >= mockQueue {
		return false
	}
	delay := l.owner.delays[l.index]
	p.due = time.Now().Add(delay)
	l.inbox = append(l.inbox, p)
	if delay == 0 {
		l.owner.host.Wake()
	} else if len(l.inbox) == 1 {
		time.AfterFunc(delay, l.owner.host.Wake)
	}
	return true
}

func (l *mockLink) takeDue() []packet {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.inbox) == 0 {
		return nil
	}
	now := time.Now()
	count := slices.IndexFunc(l.inbox, func(p packet) bool { return p.due.After(now) })
	if count < 0 {
		count = len(l.inbox)
	} else if count > 0 {
		time.AfterFunc(l.inbox[count].due.Sub(now), l.owner.host.Wake)
	}
	if count > 0 && len(l.inbox) >= mockQueue {
		l.far.owner.host.Wake()
	}
	due := l.inbox[:count]
	l.inbox = l.inbox[count:]
	return due
}

func (l *mockLink) deliver() int {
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

func (l *mockLink) Shutdown() { l.end(nil) }

func (l *mockLink) Abort() { l.end(errAborted) }

func (l *mockLink) end(err error) {
	if !l.over {
		l.over, l.err = true, err
		l.far.accept(packet{err: err})
		l.owner.host.Wake()
	}
}
