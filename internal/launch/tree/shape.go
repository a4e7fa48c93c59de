package tree

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/volley/volley/internal/launch/control"
)

// This file has the Root's decisions on where each host is attached.

func (r *Root) attachTop() {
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
			r.undialable = r.undialable || news.OverAgent && m.parent == r.top
			r.emit(m, Joined{})
		}
	case silent:
		if m := current(news.Link); m != nil {
			r.bypass(m, news.Length)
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
		r.lose(m, cmp.Or(m.reset, news.Why))
	}
}

// moveHome gives a host that the launcher had to start back to its parent, so that the launcher keeps few links.
func (r *Root) moveHome(m *member) {
	home := m.home
	m.home = nil
	if home != nil && !home.dropped && !m.overAgent && !m.isAbove(home) {
		r.move(m, home)
	}
}

func (m *member) isAbove(other *member) bool {
	for other != nil && other != m {
		other = other.parent
	}
	return other == m
}

// bypass moves the children of a silent host, which may yet answer. It is for the launcher to give that up.
func (r *Root) bypass(m *member, silence time.Duration) {
	if silence >= r.silenceLimit() {
		r.emit(m, Silent(silence))
	}
	canDial := func(parent *member) bool { return parent != r.top || !r.undialable }
	adopter := r.adopter(m)
	for _, child := range slices.Clone(m.children) {
		if child.Contact != nil && !child.overAgent && canDial(adopter) {
			r.move(child, adopter)
		}
	}
	if !m.linked && m.parent != r.top && canDial(r.top) {
		r.move(m, r.top)
	}
}

// adopter returns the new parent for a host's children. That is its own, unless the launcher cannot dial them.
func (r *Root) adopter(m *member) *member {
	if m.parent == r.top && r.undialable {
		for _, sibling := range r.top.children {
			if sibling != m && sibling.linked {
				return sibling
			}
		}
	}
	return m.parent
}

func (r *Root) lose(m *member, why string) {
	r.emit(m, Lost{errors.New(why)})
	r.drop(m)
}

func (r *Root) drop(m *member) {
	if m.dropped {
		return
	}
	adopter := r.adopter(m)
	for _, child := range slices.Clone(m.children) {
		if child.Contact != nil {
			r.move(child, adopter)
		} else {
			r.lose(child, "the host that was to start it was lost")
		}
	}
	r.unlink(m, dismissed)
	m.dropped = true
	r.finish(m)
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
	}
}

// move attaches a host, with its subtree, to a parent that may be the one it has.
func (r *Root) move(m, parent *member) {
	if r.unfinished == 0 {
		return
	}
	r.unlink(m, moved)
	m.Epoch++
	m.parent, m.linked, m.reset, parent.children = parent, false, "", append(parent.children, m)
	order := attach{m.appendSubtree(nil), m.backlog()}
	if parent != r.top {
		r.order(parent, order)
		return
	}
	if l := r.attach(order); l.login != nil {
		m.output = &l.login.Output
	}
	r.traffic.Links = max(r.traffic.Links, len(r.links))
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
