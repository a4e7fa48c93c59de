package actors

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

// AwaitTraffic returns once a server has answered some new calls of each client's load.
func (s *Stage) AwaitTraffic(server *Actor, clients ...*Actor) {
	s.t.Helper()
	const enough = 40
	from := s.ledger.next()
	for _, client := range clients {
		s.Await(fmt.Sprintf("actor %d answers actor %d", server.id, client.id), func() bool {
			count := 0
			for number := from; number < s.ledger.next() && count < enough; number++ {
				e := &s.ledger[number]
				count += bit(e.client.Load() == client.id && Outcome(e.outcome.Load()) == Answered && e.server.Load() == server.id)
			}
			return count == enough
		})
	}
}

// Failures counts the calls and the streams that were interrupted.
type Failures struct{ Calls, Streams int }

// Audit waits for the end of every call that a live client has begun since the last Audit. It returns the failures of those
// clients that had any.
func (s *Stage) Audit() map[*Actor]Failures {
	s.t.Helper()
	failures, end := map[*Actor]Failures{}, s.ledger.next()
	for number := s.audited; number < end; number++ {
		e := &s.ledger[number]
		id := e.client.Load()
		if id == 0 || s.actors[id-1].killed { // the call has only just been given its number, or may never end
			continue
		}
		if Outcome(e.outcome.Load()) == Pending {
			s.Await(fmt.Sprintf("call %d of actor %d ends", number, id), func() bool { return Outcome(e.outcome.Load()) != Pending })
		}
		switch client := s.actors[id-1]; Outcome(e.outcome.Load()) {
		case Interrupted:
			f, onStream := failures[client], int(e.onStream.Load())
			failures[client] = Failures{f.Calls + 1 - onStream, f.Streams + onStream}
		case Closed:
			require.Fail(s.t, "ErrClosed", "call %d of actor %d", number, id)
		}
	}
	s.requireAtMostOnce(s.audited, end)
	s.audited = end
	return failures
}

func (s *Stage) requireAtMostOnce(from, end int) {
	s.t.Helper()
	for number := from; number < end; number++ {
		e := &s.ledger[number]
		if outcome, runs := Outcome(e.outcome.Load()), e.runs.Load(); runs > 1 || runs == 0 && outcome == Answered {
			require.Fail(s.t, "not exactly once", "call %d of actor %d is %v, and has run %d times", number, e.client.Load(), outcome, runs)
		}
	}
}
