package ob1

import (
	"cmp"
	"fmt"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/ob1/wire"
)

// An outbox holds the notices for one peer.
type outbox struct {
	core.Queue[[]byte]
	link btl.Link // has taken a part of the first, and so takes the rest
}

// Listen is called once, before the job has formed.
func (l *Layer) Listen(listener core.Listener) {
	l.engine.Lock()
	defer l.engine.Unlock()
	l.listener = listener
}

// Notify takes over a notice, which arrives after the sends to that peer that have completed.
func (l *Layer) Notify(name core.Name, notice []byte) {
	l.engine.Lock()
	defer l.engine.Unlock()
	l.notify(name, notice)
}

func (l *Layer) notify(name core.Name, notice []byte) {
	if !l.directory.Knows(name) {
		return
	}
	p := l.peer(name)
	if p.sendErr() != nil || p.parting {
		return
	}
	p.notices.Push(notice)
	p.schedule()
	if len(p.Links) == 0 {
		l.bml.Connect(p.Peer)
	}
	p.advance()
}

func (p *peer) sendNotices() (frames int) {
	for out := &p.notices; out.Len() > 0; frames++ {
		link, rest := cmp.Or(out.link, p.primary, p.anyLink()), out.At(0)
		h, part := wire.Header{Kind: wire.Notice}, *rest
		if most := btl.MinFrame - wire.MoreSize; len(part) > most {
			h.Kind, part = wire.NoticePart, part[:most]
		}
		if link == nil || !p.send(link, h.Append(p.layer.header[:0]), part) {
			break
		}
		if *rest, out.link = (*rest)[len(part):], link; h.Kind == wire.Notice {
			out.link = nil
			out.Pop()
		}
	}
	return frames
}

func (l *link) noticed(part []byte, last bool) error {
	if l.peer.layer.closed != nil {
		return nil
	}
	if over := len(l.notice) + len(part) - core.MaxNotice; over > guestTrailer || over > 0 && l.peer.layer.guest == nil {
		return fmt.Errorf("a notice of more than %d bytes", core.MaxNotice)
	}
	if l.notice = append(l.notice, part...); !last {
		return nil
	}
	whole := l.notice
	l.notice = nil
	return l.peer.layer.listener.Noticed(l.peer.Name, whole)
}
