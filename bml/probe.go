package bml

import "github.com/volley/volley/internal/core"

// A Probe waits for memory to change that belongs to no link, such as a topic's log.
type Probe interface {
	// Look is called by polls for as long as it asks for that. It may use links. Work keeps the engine awake.
	Look(Occasion) (work int, again bool)
}

// An Occasion says what kind of poll looks at a Probe.
type Occasion uint8

// The occasions. Each is also all that come before it.
const (
	// Polling comes every few nanoseconds.
	Polling Occasion = iota
	// Sweeping comes some microseconds apart.
	Sweeping
	// Crowded says that there are so many that polls are slow. One that has long been quiet should act as for Arming.
	Crowded
	// Arming is the last before a sleep. A probe that finds no work sees that a frame will announce the change.
	Arming
)

const mostProbes = 16

// AddProbe is for a caller that goes on to Wait, or calls Expedite. listed is set while p is being looked at.
func (b *BML) AddProbe(p Probe, listed *bool) {
	if !*listed {
		*listed, b.services.probes = true, append(b.services.probes, probe{p, listed})
	}
	if b.Engine.Released() { // so the caller will not poll
		b.Engine.Rouse()
	}
}

type probe struct {
	Probe
	listed *bool
}

func (s *services) poll(sweep bool) (work int) {
	switch {
	case !sweep:
		return s.look(Polling)
	case len(s.probes) > mostProbes:
		return s.look(Crowded)
	}
	return s.look(Sweeping)
}

func (s *services) look(occasion Occasion) (work int) {
	core.WorkThrough(&s.probes, func(p probe) bool {
		done, again := p.Look(occasion)
		work, *p.listed = work+done, again
		return again
	})
	return work
}
