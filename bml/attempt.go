package bml

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/modex"
)

// An attempt is the outcome of trying each transport once.
type attempt struct {
	greeting []byte       // nil if it could not be read
	tier     []*transport // those that reached the peer
	misses   []miss       // why the others did not
}

type miss struct {
	transport *transport // nil if none was tried
	err       error
}

// try goes through the transports by falling exclusivity, and stops below the first that succeeds. Unless it is the last, it also
// stops at one that may soon work, since a route is chosen only once.
func (b *BML) try(ctx context.Context, peer core.Name, last bool) (a attempt) {
	theirs, err := b.greeting(ctx, peer)
	if err != nil {
		return attempt{misses: []miss{{err: oob.Mark(err, btl.ErrInapplicable)}}}
	}
	a.greeting = theirs.layer
	for _, t := range b.opened {
		if a.tier != nil && t.info.Exclusivity < a.tier[0].info.Exclusivity {
			break
		}
		err := oob.Mark(errUnencrypted, btl.ErrInapplicable)
		if t.private || !b.mustEncrypt(theirs) {
			err = b.connect(ctx, t, peer)
		}
		if err == nil {
			a.tier = append(a.tier, t)
			continue
		}
		a.misses = append(a.misses, miss{t, err})
		if !last && (errors.Is(err, btl.ErrPassing) || sys.OutOfDescriptors(err)) {
			break
		}
	}
	return a
}

// errUnopened marks a transport that the peer would have liked to offer.
var errUnopened = errors.New("it did not open at the peer")

func (b *BML) connect(ctx context.Context, t *transport, peer core.Name) error {
	record, err := b.Directory.Record(ctx, peer, t.recordKey())
	switch {
	case err == nil:
		return t.Connect(ctx, peer, record)
	case errors.Is(err, modex.ErrNoRecord):
		err = errors.New("the peer does not offer it")
		if excuse, unread := b.Directory.Record(ctx, peer, t.excuseKey()); unread == nil {
			err = fmt.Errorf("%w: %q", errUnopened, excuse)
		}
	}
	return oob.Mark(err, btl.ErrInapplicable)
}

// causes returns the errors of the transports that could have worked.
func (a attempt) causes() (errs []error) {
	for _, m := range a.misses {
		if !errors.Is(m.err, btl.ErrInapplicable) {
			errs = append(errs, m.err)
		}
	}
	return errs
}

// refused reports whether every transport found nothing listening, and whether one says that no firewall can be the cause.
func (a attempt) refused() (refused, certain bool) {
	causes := a.causes()
	refused = causes != nil && !slices.ContainsFunc(causes, func(err error) bool { return !errors.Is(err, btl.ErrGone) })
	return refused, refused && slices.ContainsFunc(causes, func(err error) bool { return !errors.Is(err, btl.ErrPassing) })
}

// fate is that of a peer which the last attempt has not reached. vouched says that a launcher would have told of its end.
func (a attempt) fate(vouched bool) core.Fate {
	refused, _ := a.refused()
	switch causes := a.causes(); {
	case refused && !vouched:
		return core.Vanished
	case refused || causes == nil || slices.ContainsFunc(causes, sys.OutOfDescriptors):
		return core.Unreachable
	}
	return core.Silent
}

// explain says what each transport tried, and why it failed.
func (b *BML) explain(a attempt) string {
	var reasons []string
	for _, m := range a.misses {
		if m.transport == nil {
			return m.err.Error()
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", m.transport.info.Name, m.err))
	}
	if len(b.opened)+len(b.unopened) == 0 {
		return "no transport but self is in use"
	}
	for _, t := range b.unopened {
		reasons = append(reasons, t.reason)
	}
	return strings.Join(reasons, "; ")
}

// warnOfMisses warns, once for each transport, that a slower one has taken its place. It notes why for [BML.Contact].
func (b *BML) warnOfMisses(p *Peer, a attempt) {
	used := p.Route[0].transport.info
	for _, t := range b.unopened {
		if t.exclusivity > used.Exclusivity {
			p.fallback = t.reason
		}
	}
	for _, m := range a.misses {
		expected := errors.Is(m.err, btl.ErrInapplicable) && !errors.Is(m.err, errUnopened)
		if t := m.transport; !expected && t.info.Exclusivity > used.Exclusivity {
			p.fallback = fmt.Sprintf("%s: %v", t.info.Name, m.err)
			t.warning.Do(func() {
				b.Logger.Warn("volley: falling back to a slower transport", "peer", p.Name, "from", t.info.Name, "to", used.Name, "reason", m.err)
			})
		}
	}
}
