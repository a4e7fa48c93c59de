package oob

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys"
)

// verdict feeds a watch one state for each check, and returns when it gave up, or 0 if it has not after ten timeouts.
func verdict(w *HostWatch, state func(check uint32) sys.TCPState) (time.Duration, error) {
	for check := uint32(1); check <= 100; check++ {
		if err := w.judge(state(check)); err != nil {
			return time.Duration(check) * CheckPeriod(w.timeout), err
		}
	}
	return 0, nil
}

func TestOnlyAnAcknowledgementIsProgressWhileThereIsRoom(t *testing.T) {
	const timeout = 10 * time.Second
	for name, c := range map[string]struct {
		state   func(check uint32) sys.TCPState
		bounded bool
		after   time.Duration
		says    string
	}{
		"idle":           {state: func(n uint32) sys.TCPState { return sys.TCPState{Segments: n / 2, Probing: n%2 == 1} }},
		"slow":           {state: func(n uint32) sys.TCPState { return sys.TCPState{Acked: uint64(n / 10), Backlog: true, Window: true} }, bounded: true},
		"stopped reader": {state: func(n uint32) sys.TCPState { return sys.TCPState{Segments: n, Backlog: true} }},
		"lost when idle": {func(uint32) sys.TCPState { return sys.TCPState{Probing: true} }, true, 12 * time.Second, "silent"},
		"lost when full": {func(uint32) sys.TCPState { return sys.TCPState{Backlog: true} }, true, 13 * time.Second, "silent"},
		"black hole":     {func(n uint32) sys.TCPState { return sys.TCPState{Segments: n, Backlog: true, Window: true} }, true, 12 * time.Second, "check the MTU"},
		"old kernel":     {func(uint32) sys.TCPState { return sys.TCPState{Backlog: true, Window: true} }, false, 22 * time.Second, "silent"},
	} {
		t.Run(name, func(t *testing.T) {
			after, err := verdict(&HostWatch{timeout: timeout, bounded: c.bounded}, c.state)
			require.Equal(t, c.after, after)
			if after != 0 {
				require.ErrorIs(t, err, os.ErrDeadlineExceeded)
				require.ErrorContains(t, err, c.says)
			}
		})
	}
}

func TestAStoppedReaderIsNoStall(t *testing.T) {
	for _, room := range []bool{false, true} {
		w := &HostWatch{timeout: time.Second}
		require.NoError(t, w.judge(sys.TCPState{Backlog: true, Window: room}))
		require.Equal(t, room, w.Stalled())
	}
}
