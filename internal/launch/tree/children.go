package tree

import (
	"context"
	"sync"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/secure"
)

// A parent is the Root or a router. Its methods are called with the lock held, and do not block.
type parent interface {
	// take is given what comes up a link.
	take(reports)
	// observe is given a joined, a silent or a broken about a link.
	observe(control.Message)
	// fetch sends a control.Value, now or later.
	fetch(key string, to *outlet)
}

// children is a parent's links, and sends each order down the right ones. The parent's lock guards it.
type children struct {
	settings
	mu     *sync.Mutex
	owner  parent
	isRoot bool
	key    *secure.Key
	volley agent.Binary

	links   map[HostID]*link
	routes  map[HostID]*link // for every descendant; one that has moved away keeps a route that leads nowhere
	running sync.WaitGroup
}

func newChildren(mu *sync.Mutex, owner parent, s settings, image []byte, isRoot bool) *children {
	return &children{
		settings: s, mu: mu, owner: owner, isRoot: isRoot, key: &secure.Key{Seed: s.Seed}, volley: agent.Binary{Path: s.Path, Image: image},
		links: map[HostID]*link{}, routes: map[HostID]*link{},
	}
}

// attach makes a link, and starts the child if it has no contact.
func (c *children) attach(m attach) *link {
	child := m.Subtree[0]
	l := &link{children: c, id: linkID{child.Host, child.Epoch}}
	for _, n := range m.Subtree {
		c.routes[n.Host] = l
	}
	c.links[child.Host] = l
	l.send(setup{c.settings, m.Subtree, c.isRoot})
	for _, o := range m.Backlog {
		l.send(o)
	}
	if child.Contact == nil {
		l.login = agent.Login(c.Agent, child.Login, c.volley, detachFlag, c.Ticket.String())
		l.login.Patience, l.login.OnlyIfBusy = c.Timeout, !c.isRoot
	}
	var ctx context.Context
	ctx, l.cancel = context.WithCancel(context.Background())
	c.running.Go(func() { l.run(ctx, child.Contact) })
	return l
}

func (c *children) detach(m detach) {
	if l := c.links[m.Host]; l != nil {
		delete(c.links, m.Host)
		l.end(m.Why)
	}
}

func (c *children) detachAll(why farewell) {
	for host := range c.links {
		c.detach(detach{host, why})
	}
}

// route sends an order on. One that attaches a subtree also shows the way to that.
func (c *children) route(o order) {
	if o.To == everyHost {
		for _, l := range c.links {
			l.send(o)
		}
		return
	}
	l := c.routes[o.To]
	if l == nil {
		return
	}
	if m, attaches := o.Message.(attach); attaches {
		for _, n := range m.Subtree {
			c.routes[n.Host] = l
		}
	}
	l.send(o)
}
