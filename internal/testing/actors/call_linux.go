package actors

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

// A Call is one that a test follows by itself. Its buffers must not be touched once it has failed.
type Call struct {
	Spec

	client *Actor
	task   *Task
	entry  *entry
}

// Call starts one, with a context that can end.
func (a *Actor) Call(s Spec) *Call {
	s.Number = a.stage.ledger.open(a.id)
	return &Call{s, a, a.begin("Call", s, nil), &a.stage.ledger[s.Number]}
}

// Hold returns a call once its handler waits.
func (a *Actor) Hold(s Spec) *Call {
	a.t.Helper()
	s.Held = true
	c := a.Call(s)
	a.stage.Await(fmt.Sprintf("call %d starts", c.Number), func() bool { return c.Runs() > 0 })
	return c
}

// Runs counts the handlers that it has reached.
func (c *Call) Runs() int { return int(c.entry.runs.Load()) }

// Release lets a held handler answer.
func (c *Call) Release() {
	c.client.t.Helper()
	c.client.stage.actors[c.entry.server.Load()-1].do("Cue", c.Number)
}

// Cancel ends the caller's context.
func (c *Call) Cancel() { c.client.t.Helper(); c.client.do("Cue", c.Number) }

// AwaitAbandoned returns once a held handler's context has ended.
func (c *Call) AwaitAbandoned() {
	c.client.t.Helper()
	c.client.stage.Await(fmt.Sprintf("the context of handler %d ends", c.Number), func() bool { return c.entry.abandoned.Load() == 1 })
}

// Ends waits for the call to return.
func (c *Call) Ends(want Outcome) {
	c.client.t.Helper()
	c.task.OK()
	require.Equal(c.client.t, want.String(), Outcome(c.entry.outcome.Load()).String(), "call %+v", c.Spec)
}

// AnsweredBy waits for the right reply from a server.
func (c *Call) AnsweredBy(server *Actor) {
	c.client.t.Helper()
	c.Ends(Answered)
	require.Equal(c.client.t, server.id, c.entry.server.Load(), "the server of call %+v", c.Spec)
}

// Crowd adds so many clients, each of which makes one call.
func (a *Actor) Crowd(at Place, clients int, s Spec) {
	a.t.Helper()
	c := Crowding{Place: at}
	for range clients {
		s.Number = a.stage.ledger.open(a.id)
		c.Calls = append(c.Calls, s)
	}
	a.do("Crowd", c)
}
