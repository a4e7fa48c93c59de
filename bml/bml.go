// Package bml is the BTL management layer. It opens the transports, finds the best ones for a peer when that
// peer is first needed, hands each frame to its [Client], and says when a peer is gone. The package is volley's
// own, and may change.
//
// The engine's lock guards everything here. A method needs it, unless its comment says otherwise.
package bml

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// Config is what a BML needs.
type Config struct {
	Engine    *progress.Engine
	Directory *directory.Directory
	Logger    *slog.Logger
	Timeout   time.Duration
	// Heartbeats says that the parameter ft is on.
	Heartbeats bool
	// Monitored keeps the counts of services that have closed.
	Monitored bool

	Loopback   btl.Transport // reaches this process, and no other
	Transports []btl.Transport
	// Required says that the user asked for these transports by name, so each must open.
	Required bool

	Encrypt secure.Policy
	// Private names the transports that stay on the host, or encrypt as that policy says. With On, no other reaches another host.
	Private []string
}

// A BML holds one process's transports and peers. It is the engine's [progress.Source].
type BML struct {
	Config
	// Polls counts the calls of Poll.
	Polls uint64
	// Failed has the peers that count as failed. One leaves it only when it is forgotten.
	Failed map[core.Name]*Peer
	// Bypassed is set before Open by a message layer whose messages do not travel on the links.
	Bypassed bool

	clients   [marks]Client
	onFate    func(core.Name, core.Fate)
	onFailure func(*Peer)
	vet       func(greeting []byte) error
	calls     *Datagrams

	opened   []*transport    // by falling exclusivity; the loopback is not among them
	unopened []unopened      // the others, but for those that are inapplicable
	all      []btl.Transport // with the loopback
	linked   []btl.Transport // those that have ever had a link
	loopback *transport      // nil once it is among those
	peers    map[core.Name]*Peer
	busy     []*Peer // those with frames to send
	links    int     // that have not ended
	menders  menders
	services services

	stopped error           // of every operation, once the process has closed or crashed
	ctx     context.Context // ends at the same time
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	awaiter *progress.Waiter    // the caller of Await
	closing bool                // Await has been called
	lost    map[core.Name]error // the peers that Close has left without all that they were sent, and why
}

type transport struct {
	btl.Transport
	info    btl.Info
	private bool
	linked  bool
	warning sync.Once // that a slower one is used
}

type unopened struct {
	exclusivity int
	reason      string
}

func (t *transport) recordKey() string { return "btl." + t.info.Name }

// excuseKey is for why the transport did not open.
func (t *transport) excuseKey() string { return "nobtl." + t.info.Name }

// New returns a BML with no client, and no transport open.
func New(config Config) *BML {
	b := &BML{Config: config, peers: map[core.Name]*Peer{}, Failed: map[core.Name]*Peer{}, lost: map[core.Name]error{}}
	b.menders.live, b.services.conns = map[*mender]struct{}{}, map[*Conn]struct{}{}
	b.calls = NewDatagrams(b, calls, longestCall, b.relayCall)
	b.ctx, b.cancel = context.WithCancelCause(context.Background())
	return b
}

// Open opens the transports, and publishes their records and the message layer's greeting. vet says why a
// peer with a given greeting is not to be connected to. Open is called without the lock. Whatever it
// returns, the caller must start the engine, and later Close or Abort.
func (b *BML) Open(ctx context.Context, greeting []byte, vet func(greeting []byte) error) error {
	b.vet = vet
	b.Directory.Listen(b.hear)
	if err := b.Directory.Publish(ctx, greetingKey, b.ownGreeting(greeting).encode()); err != nil {
		return err
	}
	var unavailable []string
	for _, candidate := range b.Transports {
		t := &transport{Transport: candidate, info: candidate.Info(), private: slices.Contains(b.Private, candidate.Info().Name)}
		record, err := t.Open(b.host(t))
		if err != nil && b.Required {
			return fmt.Errorf("transport %s was asked for, but is unavailable: %w", t.info.Name, err)
		}
		if sys.OutOfDescriptors(err) || errors.Is(err, inet.ErrNoPort) { // which says nothing about the transport
			return fmt.Errorf("transport %s: %w", t.info.Name, err)
		}
		if err != nil {
			unavailable = append(unavailable, fmt.Sprintf("%s: %v", t.info.Name, err))
			if err := b.excuse(ctx, t, err); err != nil {
				return err
			}
			continue
		}
		b.opened, b.all = append(b.opened, t), append(b.all, candidate)
		if len(record) > btl.MaxRecord {
			return fmt.Errorf("transport %s has a record of %d bytes; the limit is %d", t.info.Name, len(record), btl.MaxRecord)
		}
		if err := b.Directory.Publish(ctx, t.recordKey(), record); err != nil {
			return err
		}
	}
	if len(b.opened) == 0 && len(unavailable) > 0 && b.Directory.Size() > 1 {
		return fmt.Errorf("%w: %s", core.ErrUnreachable, strings.Join(unavailable, "; "))
	}
	slices.SortStableFunc(b.opened, func(x, y *transport) int { return cmp.Compare(y.info.Exclusivity, x.info.Exclusivity) })
	return b.openLoopback(ctx, greeting)
}

// excuse makes known why a transport did not open, here and to the peers that will miss it.
func (b *BML) excuse(ctx context.Context, t *transport, cause error) error {
	if errors.Is(cause, btl.ErrInapplicable) {
		b.Logger.Debug("volley: transport unavailable", "transport", t.info.Name, "reason", cause)
		return nil
	}
	b.Logger.Warn("volley: a transport cannot be used; btl=^"+t.info.Name+" silences this", "transport", t.info.Name, "reason", cause)
	text := cause.Error()
	b.unopened = append(b.unopened, unopened{t.info.Exclusivity, fmt.Sprintf("%s: it did not open here: %s", t.info.Name, text)})
	return b.Directory.Publish(ctx, t.excuseKey(), []byte(text[:min(len(text), btl.MaxRecord)]))
}

func (b *BML) openLoopback(ctx context.Context, greeting []byte) error {
	t := &transport{Transport: b.Loopback, info: b.Loopback.Info()}
	record, err := t.Open(b.host(t))
	if err != nil {
		return err
	}
	b.all, b.loopback = append(b.all, t.Transport), t
	t.linked = true // so that it stays out of b.linked until UseLoopback
	self := b.Directory.Self()
	if err := t.Connect(ctx, self, record); err != nil {
		return err
	}
	b.Engine.Do(func() { b.Peer(self).settle(attempt{greeting: greeting, tier: []*transport{t}}) })
	return nil
}

func (b *BML) host(t *transport) btl.Host {
	c := b.Config
	return btl.Host{
		Self: c.Directory.Self(), Peers: c.Directory.Size(), Logger: c.Logger, Timeout: c.Timeout,
		Distributed: c.Directory.Distributed(), Secret: c.Directory.Secret, Do: c.Engine.Do, Wake: c.Engine.Wake,
		Offload: c.Engine.Offload, Heartbeats: c.Heartbeats,
		Attach: func(peer core.Name, link btl.Link) (btl.Sink, error) { return b.attach(t, peer, link) },
	}
}

// Descriptors returns those of the open transports. It needs no lock.
func (b *BML) Descriptors() []int {
	var fds []int
	for _, t := range b.all {
		if d, ok := t.(btl.Descriptor); ok {
			fds = append(fds, d.Descriptor())
		}
	}
	return fds
}

// SharesMemory reports whether messages within this host go through shared memory, if the peer can. It needs no lock.
func (b *BML) SharesMemory() bool {
	return !b.Bypassed && slices.ContainsFunc(b.opened, func(t *transport) bool { return t.info.Exclusivity == btl.ExclusivityShm })
}

// UseLoopback has every Poll look at the loopback. Until then only sweeps do.
func (b *BML) UseLoopback() {
	if b.loopback != nil {
		b.linked, b.loopback = append(b.linked, b.loopback.Transport), nil
	}
}

// Poll polls the transports that are in use, or in a sweep all of them. Then it lets the clients send.
func (b *BML) Poll(sweep bool) (work int) {
	b.Polls++
	transports := b.linked
	if sweep {
		transports = b.all
	}
	for _, t := range transports {
		work += t.Poll(sweep)
	}
	if b.Busy() {
		work += b.AdvanceAll()
	}
	if len(b.services.probes) > 0 {
		work += b.services.poll(sweep)
	}
	if len(b.services.busy) > 0 || sweep {
		work += b.services.advance(sweep)
	}
	if len(b.menders.due) > 0 {
		work += b.menders.advance()
	}
	return work
}

// Arm arms every transport, unless a client can send.
func (b *BML) Arm() bool {
	if b.AdvanceAll()+b.services.look(Arming)+b.services.advance(true) > 0 || !b.menders.asleep() {
		return false
	}
	for _, t := range b.all {
		if !t.Arm() {
			return false
		}
	}
	return true
}

// Contact describes the links that this process has had with a peer. It takes the lock.
func (b *BML) Contact(name core.Name) core.Contact {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	p := b.peers[name]
	if p == nil {
		return core.Contact{}
	}
	contact := core.Contact{Transports: slices.Clone(p.transports), Encrypted: p.encrypted, Fallback: p.fallback}
	for _, l := range p.Links {
		if locator, ok := l.Link.(btl.Locator); ok && locator.Device() != "" {
			contact.Devices = append(contact.Devices, locator.Device())
		}
		if l.mender == nil {
			continue
		}
		if standIn, ok := l.mender.latest.(btl.StandIn); ok {
			transport, why := standIn.StandsInFor()
			contact.Fallback = fmt.Sprintf("%s: %v", transport, why)
		}
	}
	return contact
}

// later runs f with the lock held, once the caller has let go of it. It is for work that must not start inside a transport.
func (b *BML) later(f func()) { b.workers.Go(func() { b.Engine.Do(f) }) }
