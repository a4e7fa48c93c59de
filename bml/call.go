package bml

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/modex"
)

// A process that cannot dial a peer calls it: it asks the peer to dial back, and says why. Within a job the launcher
// carries the call, and answers for a rank that has left. Between jobs it goes through the leaders of their meeting.

// A call's text is one of these, and then the reason. Only a request starts a dial, so that two ends do not keep each other trying.
const request, answer = '?', '!'

// A relayedCall is a call between jobs. It travels as JSON.
type relayedCall struct {
	Path []core.Name // from the caller to the one that is called
	Text string
}

const longestCall = 8 << 10 // for a text of modex.MaxValue bytes, however those are escaped

// call is made without the lock.
func (p *Peer) call(d *dial) {
	b, text := p.bml, ""
	ownJob := p.Name.Job == b.Directory.Self().Job
	b.Engine.Do(func() {
		text = string(answer) + d.ours
		if d.wanted {
			text = string(request) + d.ours
		}
		text = text[:min(len(text), modex.MaxValue)]
		if !ownJob {
			b.forward(relayedCall{b.Directory.PathTo(p.Name), text})
		}
	})
	vouched := ownJob && b.Directory.Call(p.Name.Rank, text)
	b.Engine.Do(func() { d.called, d.vouched = true, vouched })
}

// forward sends a call to the next process on its path. It dials none of another job, which could take a call in turn.
func (b *BML) forward(c relayedCall) {
	self := b.Directory.Self()
	next := c.Path[slices.Index(c.Path, self)+1]
	if p := b.peers[next]; next.Job == self.Job || p != nil && p.Writable() {
		datagram, _ := json.Marshal(c) // plain data cannot fail
		b.calls.Send(next, datagram)
	}
}

var errDamagedCall = errors.New("a damaged request to dial back")

func (b *BML) relayCall(from *Peer, datagram []byte) error {
	var c relayedCall
	if json.Unmarshal(datagram, &c) != nil {
		return errDamagedCall
	}
	here := slices.Index(c.Path, b.Directory.Self())
	switch {
	case here < 1 || c.Path[here-1] != from.Name:
	case here == len(c.Path)-1:
		b.called(c.Path[0], c.Text)
	default:
		b.later(func() { b.forward(c) })
	}
	return nil
}

func (b *BML) called(name core.Name, text string) {
	if text == "" || !b.Directory.Knows(name) {
		return
	}
	p := b.Peer(name)
	if text[0] == request && !p.met && p.Err() == nil {
		p.startDial()
	}
	if p.dial != nil {
		p.dial.theirs = text[1:]
	}
}

// hear takes the launcher's news. A link knows better how its peer has left, since it may still hold messages.
func (b *BML) hear(news modex.News) {
	name := core.Name{Job: b.Directory.Self().Job, Rank: news.Rank}
	b.Engine.Do(func() {
		if p := b.peers[name]; p != nil && p.met && news.Event != modex.Called { // also while this process closes, and waits for its links
			p.noteLeft(news.Event == modex.Failed)
			return
		}
		if b.stopped != nil || !b.Directory.Knows(name) {
			return
		}
		switch p := b.Peer(name); {
		case news.Event == modex.Called:
			b.called(name, news.Text)
		case news.Event == modex.Failed:
			p.Break(fmt.Errorf("%w: the launcher says so", core.ErrProcFailed))
			p.declare()
		case p.dial != nil:
			p.dial.end(b.Timeout, nil)
		default:
			p.endIfUnlinked()
		}
	})
}
