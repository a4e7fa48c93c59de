package oob

// slotState decides, at one end, which connection gets a slot. It has no I/O and no clock.
//
// A dialer that has authenticated claims the slot, and the listener grants or refuses the claim.
// When two claims cross, the lower name holds its answer until its own claim is answered. The
// higher name never waits for its own claim, so it grants, and the lower name's connection wins.
type slotState struct {
	lower    bool // this end has the lower name
	claiming bool // this end's claim is out
	held     int  // the peer's claims that await an answer
	joining  bool
	joined   bool
	outdated bool // a later epoch has begun
}

// A decision tells a connection what to do next.
type decision uint8

const (
	wait    decision = iota // ask again when the state has changed
	proceed                 // take the next step
	yield                   // another connection has the slot for good, or a later epoch has begun
)

// decide is the common part of every decision: a slot does not change during a Join, or after one has succeeded.
func (s *slotState) decide(blocked bool) decision {
	switch {
	case s.joined || s.outdated:
		return yield
	case s.joining || blocked:
		return wait
	}
	return proceed
}

// vacant asks whether the slot is free, with nothing under way that might take it.
func (s *slotState) vacant() decision { return s.decide(s.claiming || s.held > 0) }

// claim asks whether a dialled connection may send its claim. If so, granted or withdraw follows.
func (s *slotState) claim() decision {
	r := s.vacant()
	if r == proceed {
		s.claiming = true
	}
	return r
}

// granted asks whether the connection whose claim was granted may join. It may have to wait for
// the Join of one that the peer has abandoned. Unless it proceeds, withdraw follows.
func (s *slotState) granted() decision {
	r := s.decide(false)
	if r == proceed {
		s.claiming, s.joining = false, true
	}
	return r
}

// withdraw ends this end's claim without a Join.
func (s *slotState) withdraw() { s.claiming = false }

// hold notes a claim from the peer. decideClaim follows.
func (s *slotState) hold() { s.held++ }

// decideClaim asks for the answer to a held claim. To proceed is to grant it and join.
func (s *slotState) decideClaim() decision {
	r := s.decide(s.lower && s.claiming)
	if r != wait {
		s.held--
	}
	if r == proceed {
		s.joining = true
	}
	return r
}

// finish ends a Join.
func (s *slotState) finish(succeeded bool) { s.joining, s.joined = false, succeeded }

// supersede keeps any further connection from getting the slot.
func (s *slotState) supersede() { s.outdated = true }
