package cm

import (
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base"
)

// A Comm is one communicator.
type Comm struct {
	base.Comm
	layer  *Layer
	routes base.ByRank[route]
	listed bool // in overflow.matching
}

// NewComm is as in pml.Layer.
func (l *Layer) NewComm(context uint64, group core.Group, rank int) *Comm {
	l.Engine.Lock()
	defer l.Engine.Unlock()
	c := &Comm{layer: l, routes: base.NewByRank[route](group.Size())}
	l.AddComm(&c.Comm, c, context, group, rank)
	for early := range c.Unexpected.All() {
		m := early.Protocol.(*message)
		m.from.resolve(m.channel) // so that Free releases the channel
	}
	return c
}

// Free implements pml.Comm. It also gives back the channels that peers have bound to the communicator.
func (c *Comm) Free() {
	c.Comm.Free()
	c.Engine.Do(func() {
		c.layer.matching = slices.DeleteFunc(c.layer.matching, func(other *Comm) bool { return other == c })
		for r := range c.routes.All() {
			if r.in != 0 {
				r.peer.release(r.in)
			}
		}
	})
}
