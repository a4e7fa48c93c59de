package sys

import (
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLockedToThread(t *testing.T) {
	var h StackHeader
	assert.False(t, h.LockedToThread())
	runtime.LockOSThread()
	assert.True(t, h.LockedToThread())
	runtime.UnlockOSThread()
	assert.False(t, h.LockedToThread())
}

func TestYieldingLocallyLetsANewGoroutineRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ran := make(chan struct{}, 1)
	go func() { ran <- struct{}{} }()
	YieldLocally()
	assert.Len(t, ran, 1)
}

func TestNetpollSeesAndFetchesEvents(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	n, err := NewNetpoll()
	require.NoError(t, err)
	defer n.Close()
	read, write, err := os.Pipe()
	require.NoError(t, err)
	defer read.Close()
	defer write.Close()

	// Go's own threads may fetch an event first, or leave one of theirs, so each answer is awaited.
	for pending := false; !pending; pending = n.Pending() {
		_, err := write.Write([]byte{0})
		require.NoError(t, err)
	}
	for n.Pending() {
		n.Yield(time.Hour)
	}
	assert.Zero(t, testing.AllocsPerRun(10, func() { n.Yield(time.Hour) }))
}
