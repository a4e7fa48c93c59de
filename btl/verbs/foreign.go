//go:build verbs && linux && cgo

package verbs

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/oob"
)

var _ oob.Joiner = (*transport)(nil)

// A foreignHandshake is one end's state while a foreign link is set up. Its steps are part of the service protocol.
//
// Both ends list their ports. The server names one path after another, which they try as a job's ranks do. What comes of a try
// changes nothing that another link would see, since the peer can make any of them fail.
type foreignHandshake struct {
	setup
	ours, theirs []plan.Port
}

// JoinForeign implements oob.Joiner.
func (t *transport) JoinForeign(ctx context.Context, f oob.Foreign) error {
	h := &foreignHandshake{setup: setup{transport: t, conn: f.Conn, dialed: f.Client, foreign: true, mtuWarning: &t.foreignMTUWarning}}
	if refusal := foreignQuota.take(); refusal != nil {
		_, _ = h.step(wire.Greeting, nil, refusal) // refusal is the cause
		return refusal
	}
	err := h.greet()
	if err == nil {
		err = h.findPath(ctx)
	}
	if err == nil {
		err = h.finish(ctx, f.Attach)
	}
	if err != nil {
		foreignQuota.give()
	}
	return err
}

func (h *foreignHandshake) greet() error {
	h.host.Do(func() { h.ours = h.describePorts() })
	body, err := h.step(wire.Greeting, wire.AppendPorts(nil, h.ours), nil)
	if err == nil {
		h.theirs, err = wire.ParsePorts(body)
	}
	return err
}

// findPath leaves a link that works in h.link, or none after an error.
func (h *foreignHandshake) findPath(ctx context.Context) error {
	choose := h.learnPath
	if !h.dialed {
		choose = h.pathNamer()
	}
	var failures []string
	for range plan.MostTries {
		near, far, err := choose()
		if err != nil && failures == nil {
			return err
		}
		if err != nil { // the failures say more
			break
		}
		err = h.tryPath(ctx, near, far, h.theirs)
		if err == nil || !isPathError(err) && failures == nil {
			return err
		}
		failures = append(failures, err.Error())
		if !isPathError(err) {
			break
		}
	}
	return errors.New(strings.Join(failures, "; "))
}

// pathNamer returns the server's side of the step Choosing, which names the next path each time.
func (h *foreignHandshake) pathNamer() func() (near, far plan.End, err error) {
	left := plan.Between(h.ours, h.theirs)
	refusal := explainNoPath(h.ours, h.theirs)
	if left != nil {
		left, refusal = left.Tries(0), errors.New("no other path is left")
	}
	return func() (near, far plan.End, err error) {
		if len(left) == 0 {
			_, err = h.step(wire.Choosing, nil, refusal)
			return near, far, err
		}
		near, far, left = left[0].Lower, left[0].Higher, left[1:]
		_, err = h.step(wire.Choosing, wire.Choice{Server: near, Client: far}.Encode(h.ours, h.theirs), nil)
		return near, far, err
	}
}

// learnPath is the client's side of the step Choosing.
func (h *foreignHandshake) learnPath() (near, far plan.End, err error) {
	body, err := h.step(wire.Choosing, nil, nil)
	if err != nil {
		return near, far, err
	}
	choice, err := wire.ParseChoice(body, h.theirs, h.ours)
	return choice.Client, choice.Server, err
}

// finish has the server and then the client attach the link of the last try, or else abandons that.
func (h *foreignHandshake) finish(ctx context.Context, attach func(btl.Link) (btl.Sink, error)) error {
	err := h.keepSideChannel()
	if err == nil && h.dialed {
		_, err = wire.Ready.Read(h.conn)
	}
	return h.attachOrAbandon(err, func() error {
		if err := cmp.Or(context.Cause(ctx), h.watchSideChannel()); err != nil {
			return err
		}
		sink, err := attach(foreignLink{h.link})
		if err != nil {
			return err
		}
		if !h.dialed {
			h.link.writeSideChannel(wire.Ready.Encode(nil))
		}
		h.openLink(sink)
		return nil
	})
}

// A foreignLink has only those methods of a link that carry frames. It implements btl.Link, Batcher, Staller and Locator.
type foreignLink struct{ link *link }

func (f foreignLink) Limits() btl.Limits               { return f.link.Limits() }
func (f foreignLink) Send(header, payload []byte) bool { return f.link.Send(header, payload) }
func (f foreignLink) Shutdown()                        { f.link.Shutdown() }
func (f foreignLink) Abort()                           { f.link.Abort() }
func (f foreignLink) Hold()                            { f.link.Hold() }
func (f foreignLink) Flush()                           { f.link.Flush() }
func (f foreignLink) Stalled() bool                    { return f.link.Stalled() }
func (f foreignLink) Device() string                   { return f.link.Device() }
