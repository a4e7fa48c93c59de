package bml

import (
	"maps"
	"slices"
	"strings"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
)

// A Service is a server or a client of package service. Its peers are foreign: they have no name and no [Peer], so no other client
// of the BML can be reached by them, or hears of them.
type Service interface {
	// Stop says that the process is closing. It may use links.
	Stop(err error)
	// Report adds what it holds now, and what it has counted. Reset starts those counts again.
	Report(*core.Services)
	Reset()
}

// services is what a BML holds for all of them.
type services struct {
	members []Service
	removed core.CallTotals    // of those that were members, if the BML is Monitored
	conns   map[*Conn]struct{} // that have not ended
	busy    []*Conn            // that have frames to send
	full    []*Conn            // the same, but they have long had no room, so only sweeps try them
	probes  []probe
}

// Key is that of the attribute of a process's Self that holds a [Holder].
type Key struct{}

// A Holder has a process's BML.
type Holder struct{ BML *BML }

// AddService fails once the process has stopped.
func (b *BML) AddService(s Service) error {
	if b.stopped == nil {
		b.services.members = append(b.services.members, s)
	}
	return b.stopped
}

// RemoveService undoes AddService.
func (b *BML) RemoveService(s Service) {
	if b.Monitored && slices.Contains(b.services.members, s) {
		var last core.Services
		s.Report(&last)
		b.services.removed.Add(last)
	}
	b.services.members = slices.DeleteFunc(b.services.members, func(other Service) bool { return other == s })
}

// ReportServices describes those that are open. The totals also have those that have closed. It takes the lock.
func (b *BML) ReportServices() (report core.Services, totals core.CallTotals) {
	b.Engine.Lock()
	for _, s := range b.services.members {
		s.Report(&report)
	}
	totals = core.CallTotals{Served: maps.Clone(b.services.removed.Served), Made: maps.Clone(b.services.removed.Made)}
	b.Engine.Unlock()
	totals.Add(report)
	for _, s := range report.Servers {
		slices.SortFunc(s.Clients, func(x, y core.ConnStats) int { return strings.Compare(x.Address, y.Address) })
	}
	return report, totals
}

// ResetServices starts their counts again. It takes the lock.
func (b *BML) ResetServices() {
	b.Engine.Lock()
	defer b.Engine.Unlock()
	for _, s := range b.services.members {
		s.Reset()
	}
	b.services.removed = core.CallTotals{}
}

// Go runs f in a goroutine that Close waits for. It is for a Service that has not been stopped.
func (b *BML) Go(f func()) { b.workers.Go(f) }

// Joiner returns the transport of that name, if it is open and takes foreign peers, or else nil. It needs no lock, and is for a
// goroutine from Go, or a redial.
func (b *BML) Joiner(name string) oob.Joiner {
	if t := b.transport(name); t != nil {
		joiner, _ := t.Transport.(oob.Joiner)
		return joiner
	}
	return nil
}

func (b *BML) transport(name string) *transport {
	if i := slices.IndexFunc(b.opened, func(t *transport) bool { return t.info.Name == name }); i >= 0 {
		return b.opened[i]
	}
	return nil
}

// fullAfter is how many polls in a row a Conn is tried in vain before it is left to the sweeps.
const fullAfter = 1 << 12

func (s *services) advance(sweep bool) (work int) {
	if sweep {
		core.WorkThrough(&s.full, func(c *Conn) bool {
			done := c.advance()
			work += done
			c.full = c.scheduled && done == 0
			if !c.full && c.scheduled {
				c.Schedule()
			}
			return c.full
		})
	}
	core.WorkThrough(&s.busy, func(c *Conn) bool {
		work += c.advance()
		c.busy = c.scheduled && c.misses < fullAfter
		if c.scheduled && !c.busy && !c.full {
			c.full, s.full = true, append(s.full, c)
		}
		return c.busy
	})
	return work
}
