package conformance

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
)

func unformed(n *node) { n.formed = make(chan struct{}) }

func checkOpen(r *rig) {
	info := r.newTransport().Info()
	assert.Regexp(r, `^[a-z0-9]{1,16}$`, info.Name)

	before := descriptors(r)
	n := r.open(unformed)
	assert.Equal(r, info, n.transport.Info(), "Info changed")
	assert.LessOrEqual(r, len(n.record), btl.MaxRecord, "the record's length")
	r.settle(n)

	r.link()
	for _, fd := range descriptorsSince(r, before) {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		assert.True(r, err != nil || flags&unix.FD_CLOEXEC != 0, "a child process would inherit descriptor %d", fd)
	}
}

// mesh has each of some new nodes connect to all the others, at once.
func (r *rig) mesh(size int) []*node {
	var nodes []*node
	for range size {
		nodes = append(nodes, r.open())
	}
	var calls []func()
	for _, a := range nodes {
		for _, b := range nodes {
			if a != b {
				wait := r.dial(r.ctx, a, b.name, b.record)
				calls = append(calls, func() { require.NoError(r, wait()) })
			}
		}
	}
	for _, call := range calls {
		call()
	}
	for i, a := range nodes {
		for _, b := range nodes[:i] {
			require.NotEmpty(r, a.endsTo(b))
			require.Len(r, b.endsTo(a), len(a.endsTo(b)), "links at the two ends")
			r.introduce(a, b)
		}
	}
	return nodes
}

func checkSimultaneousConnect(r *rig) {
	a, b := r.couple()
	links := len(a.endsTo(b))
	for range 10 {
		r.finish()
		for _, n := range r.mesh(3) {
			require.Len(r, n.allEnds(), 2*links, "connecting at once must make as many links as one side alone")
		}
	}
}

func checkConnectAgain(r *rig) {
	a, b := r.couple()
	links := len(a.endsTo(b))
	r.connect(b, a)
	r.connect(a, b)
	require.Len(r, a.endsTo(b), links)
	r.introduce(a, b)
}

func checkForgetter(r *rig) {
	a, b := r.couple()
	if _, ok := a.transport.(btl.Forgetter); !ok {
		r.finish()
		r.Skip("the transport does not implement this")
	}
	for range 2 {
		r.introduce(a, b)
		for _, e := range a.allEnds() {
			e.shutdown()
		}
		r.awaitEnded(slices.Concat(a.allEnds(), b.allEnds())...)
		for n, peer := range map[*node]*node{a: b, b: a} {
			n.locked(func() {
				n.transport.(btl.Forgetter).Forget(peer.name)
				n.ends = nil
			})
		}
		a, b = b, a
		r.connect(a, b)
	}
	r.introduce(a, b)
}

func checkConnectCancelled(r *rig) {
	a, b := r.open(), r.open(unformed)
	ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	defer cancel()
	require.Error(r, r.dial(ctx, a, b.name, b.record)(), "Connect to a peer that has no secret yet")
	require.Empty(r, a.allEnds())

	wait := r.dial(r.ctx, a, b.name, b.record)
	close(b.formed)
	require.NoError(r, wait(), "Connect once the job has formed")
	r.connect(b, a)
	r.introduce(a, b)
}

func checkConnectToClosed(r *rig) {
	a, b := r.open(), r.open()
	b.close()
	require.Error(r, r.dial(r.ctx, a, b.name, b.record)())
	require.Empty(r, a.allEnds())
}

func checkWrongSecret(r *rig) {
	a, b := r.open(), r.open(func(n *node) { n.secret = "wrong" })
	require.Error(r, r.dial(r.ctx, a, b.name, b.record)(), "Connect to a peer with the wrong secret")
	require.Error(r, r.dial(r.ctx, b, a.name, a.record)(), "Connect with the wrong secret")
	require.Empty(r, slices.Concat(a.allEnds(), b.allEnds()))
	c := r.open()
	r.connect(c, a)
	r.introduce(c, a)
}

// checkJunkRecords uses no random bytes, which might spell the address of some other host. A
// transport that does not need what is wrong with a record may connect, but to the right peer.
func checkJunkRecords(r *rig) {
	a, b, bystander := r.open(), r.open(), r.open()
	junk := [][]byte{
		bystander.record,
		nil,
		make([]byte, len(b.record)),
		bytes.Repeat([]byte{0xff}, btl.MaxRecord),
		slices.Concat(b.record, []byte{0}),
	}
	for size := range b.record {
		junk = append(junk, b.record[:size:size])
	}
	for _, record := range junk {
		if err := r.dial(r.ctx, a, b.name, record)(); err == nil {
			require.NotEmpty(r, a.endsTo(b), "Connect accepted the record %x, and attached nothing", record)
		}
	}
	require.Empty(r, bystander.allEnds(), "a process took links that were meant for another")
	r.connect(a, b)
	r.introduce(a, b)
}

func checkAttachRefused(r *rig) {
	for _, dialerRefuses := range []bool{false, true} {
		a, b := r.open(func(n *node) { n.refuses = dialerRefuses }), r.open(func(n *node) { n.refuses = !dialerRefuses })
		if err := r.dial(r.ctx, a, b.name, b.record)(); dialerRefuses {
			require.Error(r, err, "Connect attached nothing")
		}
		r.settle(a, b)
		ends := slices.Concat(a.allEnds(), b.allEnds())
		r.awaitEnded(ends...)
		for _, e := range ends {
			require.NoError(r, e.err, "a refusal must not look like a failure")
		}
	}
}
