package service

import "time"

// stallLooks is how often a topic's timer fires within failure_timeout.
const stallLooks = 8

// A stall is a time for which a subscriber has held its topic back without reading. Its looks are counted, and no clock is read, so that
// the time for which this process was stopped is not held against the subscriber.
type stall struct {
	looks  int
	outage time.Duration // of its link meanwhile
}

// look lets no stall end in the time that a link may need to recover from the briefest outage. That matters only for a short timeout.
func (s *stall) look(timeout time.Duration, inOutage bool) {
	s.looks++
	if !inOutage {
		return
	}
	s.outage += timeout / stallLooks
	if s.outage <= returnTime {
		s.looks = min(s.looks, stallLooks-2)
	}
}

func (s *stall) isOver() bool { return s.looks > stallLooks }
