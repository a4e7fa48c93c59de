package tree

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/volley/volley/internal/launch/control"
)

// This file has the Root's decisions on where each host is attached.

func (r *Root) attachTop() {
	r.planted = true
	for _, m := range slices.Clone(r.top.children) {
		r.move(m, r.top)
	}
}

// observe takes a parent's news of a link, unless the host has been attached again since.
func (r *Root) observe(news control.Message) {
	current := func(id linkID) *member {
		if m := r.member(id.Host); m != nil && m.Epoch == id.Epoch {
			return m
		}
		return nil
	}
	switch news := news.(type) {
	case joined:
		if m := current(news.Link); m != nil {
			m.linked, m.Contact, m.overAgent, m.reset = true, &news.Contact, news.OverAgent, ""
			if m.parent == r.top {
				r.undialable = news.OverAgent
			}
			r.emit(m, Joined{})
			r.hear(m)
		}
	case silent:
		if m := current(news.Link); m != nil && news.Length == 0 {
			r.hear(m)
		} else if m != nil {
			r.bypass(m, m.earlier+news.Length)
		}
	case broken:
		if m := current(news.Link); m != nil {
			r.mend(m, news)
		}
	}
}

// mend finds another link for a host. If the parent that had reached it is now turned away, its router is dead. In any
// other case the launcher has the last try.
func (r *Root) mend(m *member, news broken) {
	switch parent := m.parent; {
	case news.Reset:
		r.move(m, parent)
		m.reset = news.Why
	case m.reset == "" && parent != r.top:
		if m.Contact == nil {
			m.home = parent
		}
		r.move(m, r.top)
	default:
		r.emit(m, Lost{errors.New(cmp.Or(m.reset, news.Why))})
		r.drop(m, r.adopter(m))
	}
}

// answers reports whether a host's router can be given orders, as far as is known.
func (m *member) answers() bool { return m.linked && !m.silent && !m.dropped }

// hear undoes what a host's silence has caused.
func (r *Root) hear(m *member) {
	m.silent, m.earlier = false, 0
	for _, child := range m.former {
		if child.home == m {
			r.moveHome(child)
		}
	}
	r.moveHome(m)
}

// moveHome undoes a move as soon as it can, so that the launcher keeps few links.
func (r *Root) moveHome(m *member) {
	home := m.home
	if home == nil || !home.answers() || !m.ready || m.dropped {
		return
	}
	m.home = nil
	if !m.overAgent && !m.isAbove(home) && m.parent != home {
		r.move(m, home)
	}
}

func (m *member) isAbove(other *member) bool {
	for other != nil && other != m {
		other = other.parent
	}
	return other == m
}

// bypass works round a silent host, which may yet answer. It is for the launcher to give that up, unless it has finished.
//
// A move ends a link, so one that may not give another waits until the host is about to give up.
func (r *Root) bypass(m *member, silence time.Duration) {
	m.silent = true
	if silence >= r.silenceLimit() {
		r.emit(m, Silent(silence))
	}
	adopter := r.adopter(m)
	if m.finished && silence >= control.LauncherLimit(r.Timeout) {
		r.drop(m, adopter)
		return
	}
	canDial := func(parent *member) bool { return parent != r.top || !r.undialable }
	isLate := silence >= 2*r.silenceLimit()
	below := slices.Clone(m.children)
	for i := 0; !m.linked && i < len(below); i++ { // more may be silent, and there is no time to try each level in turn
		below = append(below, below[i].children...)
	}
	for _, other := range slices.Backward(below) {
		if other.Contact != nil && (isLate || !other.overAgent && canDial(adopter)) {
			other.home = cmp.Or(other.home, other.parent)
			r.move(other, adopter)
		}
	}
	// The fault may lie only between the host and its parent. A parent that has never reached it gets no second try.
	isDue := !m.linked || !m.overAgent && silence >= 3*r.silenceLimit()/2
	if isDue && m.parent != r.top && canDial(r.top) {
		if m.linked || m.reset != "" {
			m.home = cmp.Or(m.home, m.parent)
		}
		r.move(m, r.top)
		m.earlier = silence
	}
}

// adopter returns the new parent for a host's children. That is its own, unless the launcher cannot dial them.
func (r *Root) adopter(m *member) *member {
	if m.parent == r.top && r.undialable {
		for _, sibling := range r.top.children {
			if sibling != m && sibling.answers() {
				return sibling
			}
		}
	}
	return m.parent
}

// drop takes a host out of the tree.
func (r *Root) drop(m, adopter *member) {
	if m.dropped {
		return
	}
	for _, child := range slices.Clone(m.children) {
		if child.Contact != nil {
			r.move(child, adopter)
		} else {
			r.emit(child, Lost{errors.New("the host that was to start it was lost")})
			r.drop(child, adopter)
		}
	}
	r.unlink(m, dismissed)
	m.dropped = true
	r.finish(m)
}

// reachStragglers has the launcher dial each host whose ranks may still run when the tree ends, to say farewell. A host above it may be
// silent, and not yet known for that.
func (r *Root) reachStragglers() {
	for _, m := range r.members {
		if m.ready && !m.done && !m.dropped && m.parent != r.top && !r.undialable {
			m.Epoch++
			r.attach(attach{Subtree: []node{m.node}})
		}
	}
}

// unlink takes a host from its parent.
func (r *Root) unlink(m *member, why farewell) {
	parent := m.parent
	parent.children = slices.DeleteFunc(parent.children, func(child *member) bool { return child == m })
	if !slices.Contains(parent.former, m) {
		parent.former = append(parent.former, m)
	}
	if parent == r.top {
		r.detach(detach{m.Host, why})
	} else {
		r.order(parent, detach{m.Host, why})
		r.resize(parent)
	}
}

// move attaches a host, with its subtree, to a parent that may be the one it has.
func (r *Root) move(m, parent *member) {
	if !r.planted || r.unfinished == 0 {
		return
	}
	r.unlink(m, moved)
	if parent != m.parent && m.Contact != nil { // another address may work from there
		at := *m.Contact
		m.Contact, at.Proven = &at, netip.AddrPort{}
	}
	m.Epoch++
	m.parent, m.linked, m.reset, parent.children = parent, false, "", append(parent.children, m)
	order := attach{m.appendSubtree(nil), m.backlog()}
	if parent != r.top {
		r.order(parent, order)
	} else if l := r.attach(order); l.login != nil {
		m.output = &l.login.Output
	}
	r.traffic.Links = max(r.traffic.Links, len(r.links))
	r.resize(m)
}

// resize tells the launcher's child that is at or above a host how many it speaks for.
func (r *Root) resize(m *member) {
	for m.parent != r.top {
		m = m.parent
	}
	var size resize
	for _, n := range m.appendSubtree(nil) {
		size.Hosts, size.Ranks = size.Hosts+1, size.Ranks+len(n.Part.Ranks)
	}
	r.order(m, size)
}

func (m *member) appendSubtree(nodes []node) []node {
	first := len(nodes)
	nodes = append(nodes, m.node)
	for _, child := range m.children {
		nodes = child.appendSubtree(nodes)
	}
	nodes[first].Descendants = len(nodes) - first - 1
	return nodes
}

// backlog returns the orders that a host may have missed, for itself or any host that has ever been below it. One that has
// moved away may still have its old link, and must not get a later order there without an earlier one.
func (m *member) backlog() (orders []order) {
	visited, listed := map[*member]bool{}, map[uint64]bool{}
	var visit func(*member)
	visit = func(below *member) {
		if visited[below] {
			return
		}
		visited[below] = true
		for _, o := range below.unseen {
			if o.Seq > m.seen && !listed[o.Seq] {
				listed[o.Seq], orders = true, append(orders, o)
			}
		}
		for _, child := range slices.Concat(below.children, below.former) {
			visit(child)
		}
	}
	visit(m)
	slices.SortFunc(orders, func(a, b order) int { return cmp.Compare(a.Seq, b.Seq) })
	return orders
}
