package rma

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The other access and the other channel are nil, so a call that went through all would panic.
func TestRetireAndUsesLeaveUnrelatedStateAlone(t *testing.T) {
	w := newTarget(t)
	s, c := w.service, w.origin(1, "").channel
	assert.False(t, s.Uses(w.own.Memory))
	c.ops.Add(nil)
	s.channels[nil] = nil
	assert.False(t, s.Uses(w.own.Memory))
	w.Retire()
	assert.Empty(t, s.windows)
}

func TestTheEndOfALinkLeavesUnrelatedWindowsAlone(t *testing.T) {
	w := newTarget(t)
	o := w.origin(1, "")
	o.says(t, attach)
	w.service.windows[windowID+1] = nil
	o.channel.Ended(nil)
	assert.Empty(t, w.holders)
}
