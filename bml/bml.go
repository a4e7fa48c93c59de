// Package bml is the BTL management layer. It opens the transports, finds the best ones for a peer when that
// peer is first needed, and says when a peer is gone. The package is volley's own, and may change.
//
// Everything here needs the engine's lock, unless it says otherwise.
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
	"github.com/volley/volley/internal/progress"
)

// Config is what a BML needs.
type Config struct {
	Engine    *progress.Engine
	Directory *directory.Directory
	Logger    *slog.Logger
	Timeout   time.Duration

	Loopback   btl.Transport // reaches this process, and no other
	Transports []btl.Transport
	// Required says that the user asked for these transports by name, so each must open.
	Required bool

	// Vet says why a peer with the given greeting is not to be connected to.
	Vet func(greeting []byte) error
}

// A Handler is the message layer above. It is called with the lock held, perhaps from inside a
// transport's Poll, so it must not use a link.
type Handler interface {
	// Linked returns the sink for a new link. Its Ended must be the link's own.
	Linked(*Link) btl.Sink
	// Changed says that a peer's Route, Unroutable or Ended has been set, or that a link has ended.
	Changed(*Peer)
}

// A BML holds one process's transports and peers.
type BML struct {
	config  Config
	handler Handler

	opened   []*transport    // by falling exclusivity; the loopback is not among them
	all      []btl.Transport // with the loopback
	linked   []btl.Transport // those that have ever had a link
	loopback *transport      // nil once it is among those
	peers    map[core.Name]*Peer
	links    int // that have not ended

	sealed  bool
	ctx     context.Context // ends at Seal
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
}

type transport struct {
	btl.Transport
	info   btl.Info
	linked bool
}

func (t *transport) recordKey() string { return "btl." + t.info.Name }

// New returns a BML with no transport open.
func New(config Config, handler Handler) *BML {
	b := &BML{config: config, handler: handler, peers: map[core.Name]*Peer{}}
	b.ctx, b.cancel = context.WithCancelCause(context.Background())
	return b
}

// Open opens the transports, and publishes their records and the message layer's greeting. It is
// called without the lock. Whatever it returns, the caller must Close.
func (b *BML) Open(ctx context.Context, greeting []byte) error {
	if err := b.config.Directory.Publish(ctx, greetingKey, greeting); err != nil {
		return err
	}
	var unavailable []string
	for _, candidate := range b.config.Transports {
		t := &transport{Transport: candidate, info: candidate.Info()}
		record, err := t.Open(b.host(t))
		if err != nil && b.config.Required {
			return fmt.Errorf("transport %s was asked for, but is unavailable: %w", t.info.Name, err)
		}
		if err != nil {
			b.config.Logger.Debug("volley: transport unavailable", "transport", t.info.Name, "reason", err)
			unavailable = append(unavailable, fmt.Sprintf("%s: %v", t.info.Name, err))
			continue
		}
		b.opened, b.all = append(b.opened, t), append(b.all, candidate)
		if len(record) > btl.MaxRecord {
			return fmt.Errorf("transport %s has a record of %d bytes; the limit is %d", t.info.Name, len(record), btl.MaxRecord)
		}
		if err := b.config.Directory.Publish(ctx, t.recordKey(), record); err != nil {
			return err
		}
	}
	if len(b.opened) == 0 && len(unavailable) > 0 && b.config.Directory.Size() > 1 {
		return fmt.Errorf("%w: %s", core.ErrUnreachable, strings.Join(unavailable, "; "))
	}
	slices.SortStableFunc(b.opened, func(x, y *transport) int { return cmp.Compare(y.info.Exclusivity, x.info.Exclusivity) })
	return b.openLoopback(ctx, greeting)
}

func (b *BML) openLoopback(ctx context.Context, greeting []byte) error {
	t := &transport{Transport: b.config.Loopback, info: b.config.Loopback.Info()}
	record, err := t.Open(b.host(t))
	if err != nil {
		return err
	}
	b.all, b.loopback = append(b.all, t.Transport), t
	t.linked = true // so that it stays out of b.linked until UseLoopback
	self := b.config.Directory.Self()
	if err := t.Connect(ctx, self, record); err != nil {
		return err
	}
	b.config.Engine.Do(func() { b.settle(b.Peer(self), contact{greeting: greeting, tier: []*transport{t}}) })
	return nil
}

func (b *BML) host(t *transport) btl.Host {
	c := b.config
	return btl.Host{
		Self: c.Directory.Self(), Peers: c.Directory.Size(), Logger: c.Logger, Timeout: c.Timeout,
		Distributed: c.Directory.Distributed(), Secret: c.Directory.Secret, Do: c.Engine.Do, Wake: c.Engine.Wake,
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

// UseLoopback has every Poll look at the loopback. Until then only sweeps do.
func (b *BML) UseLoopback() {
	if b.loopback != nil {
		b.linked, b.loopback = append(b.linked, b.loopback.Transport), nil
	}
}

// Poll polls the transports that are in use, or in a sweep all of them.
func (b *BML) Poll(sweep bool) (work int) {
	transports := b.linked
	if sweep {
		transports = b.all
	}
	for _, t := range transports {
		work += t.Poll(sweep)
	}
	return work
}

// Arm arms every transport.
func (b *BML) Arm() bool {
	for _, t := range b.all {
		if !t.Arm() {
			return false
		}
	}
	return true
}

// Seal refuses new links, and gives up the connections that are being made. reason is
// core.ErrClosed, or btl.ErrGone to look like a crash.
func (b *BML) Seal(reason error) {
	b.sealed = true
	b.cancel(reason)
}

// Links returns how many links have not ended.
func (b *BML) Links() int { return b.links }

// Close stops the engine and closes the transports. It is called without the lock, after Seal,
// once every link has ended.
func (b *BML) Close() error {
	b.workers.Wait()
	b.config.Engine.Stop()
	var errs []error
	for _, t := range b.all {
		errs = append(errs, t.Close())
	}
	return errors.Join(errs...)
}
