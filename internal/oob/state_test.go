package oob

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The model has two ends, each of which makes two calls, one after the other. Every step of every
// goroutine is interleaved with every other. With faults, a dialer may give up at any step, and
// a Join may fail at either end.

type stage uint8

const (
	unstarted stage = iota
	claimed         // dialer: awaits the verdict; listener: holds the claim
	admitted        // dialer: has read a grant
	inJoin
	succeeded
	closed
)

type modelCall struct {
	dialer, listener stage
	claimSent, spoke bool
	answer           byte
}

type model struct {
	ends  [2]slotState
	calls [2][2]modelCall // by dialling end
}

// successors returns the states that one step leads to, and whether any step needs no fault.
func (m model) successors(faults bool) (next []model, live bool) {
	for end := range 2 {
		for n := range 2 {
			try := func(fault bool, step func(c *modelCall, near, far *slotState)) {
				after := m
				step(&after.calls[end][n], &after.ends[end], &after.ends[1-end])
				if after != m && (faults || !fault) {
					next = append(next, after)
					live = live || !fault
				}
			}
			try(false, stepListener)
			try(true, failListener)
			if n == 0 || m.calls[end][0].dialer >= succeeded {
				try(false, stepDialer)
				try(true, failDialer)
			}
		}
	}
	return next, live
}

func stepDialer(c *modelCall, near, _ *slotState) {
	switch c.dialer {
	case unstarted:
		switch near.claim() {
		case proceed:
			c.dialer, c.claimSent = claimed, true
		case yield:
			c.dialer = closed
		}
	case claimed:
		if c.answer == yes {
			c.dialer = admitted
		} else if c.answer == no || near.joined {
			failDialer(c, near, nil)
		}
	case admitted:
		switch near.granted() {
		case proceed:
			c.dialer, c.spoke = inJoin, true
		case yield:
			failDialer(c, near, nil)
		}
	case inJoin:
		if c.listener >= succeeded {
			near.finish(c.listener == succeeded)
			c.dialer = c.listener
		}
	}
}

func failDialer(c *modelCall, near, _ *slotState) {
	switch c.dialer {
	case claimed, admitted:
		near.withdraw()
	case inJoin:
		near.finish(false)
	case succeeded:
		return
	}
	c.dialer = closed
}

func stepListener(c *modelCall, near, far *slotState) {
	switch {
	case c.listener == unstarted && c.claimSent:
		far.hold()
		c.listener = claimed
	case c.listener == claimed:
		switch far.decideClaim() {
		case proceed:
			c.listener, c.answer = inJoin, yes
		case yield:
			c.listener, c.answer = closed, no
		}
	case c.listener == inJoin && c.spoke:
		far.finish(true)
		c.listener = succeeded
	case c.dialer == closed:
		failListener(c, near, far)
	}
}

func failListener(c *modelCall, _, far *slotState) {
	if c.listener == inJoin {
		far.finish(false)
		c.listener = closed
	}
}

// count returns how many connections are at a stage, at one end.
func (m model) count(end int, at stage) (n int) {
	for i := range 2 {
		for _, s := range []stage{m.calls[end][i].dialer, m.calls[1-end][i].listener} {
			if s == at {
				n++
			}
		}
	}
	return n
}

// flaw says what is wrong with a state, which is final unless live.
func (m model) flaw(faults, live bool) string {
	for end, state := range m.ends {
		switch {
		case m.count(end, inJoin)+m.count(end, succeeded) > 1:
			return "two connections have the line"
		case !faults && m.calls[1][0].dialer == succeeded && m.calls[0][0].claimSent:
			return "the higher name won although the claims crossed"
		case !faults && m.calls[end][0].answer == yes && m.calls[end][0].listener == closed:
			return "a Join was wasted"
		case live:
		case m.calls[end][1].dialer < succeeded || state.claiming || state.joining || state.held != 0:
			return "deadlock"
		case !faults && !state.joined:
			return "no connection has the line"
		}
	}
	return ""
}

// explore returns the first flaw in any state that can be reached.
func explore(start model, faults bool) (flaw string, at model) {
	seen := map[model]bool{start: true}
	for queue := []model{start}; len(queue) > 0; queue = queue[1:] {
		next, live := queue[0].successors(faults)
		if flaw := queue[0].flaw(faults, live); flaw != "" {
			return flaw, queue[0]
		}
		for _, m := range next {
			if !seen[m] {
				seen[m] = true
				queue = append(queue, m)
			}
		}
	}
	return "", model{}
}

func TestEveryInterleavingLeavesOneConnection(t *testing.T) {
	for _, faults := range []bool{false, true} {
		flaw, at := explore(model{ends: [2]slotState{{lower: true}, {}}}, faults)
		require.Empty(t, flaw, "faults %v: %+v", faults, at)
	}
}

func TestModelFindsAMissingTieBreak(t *testing.T) {
	for _, lower := range []bool{false, true} {
		flaw, _ := explore(model{ends: [2]slotState{{lower: lower}, {lower: lower}}}, false)
		require.NotEmpty(t, flaw)
	}
}
