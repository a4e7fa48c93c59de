package control

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func greet() string {
	var text strings.Builder
	_ = Greet(&text)
	return text.String()
}

func TestBadGreetings(t *testing.T) {
	for text, want := range map[string]string{
		"Welcome\n":      "EOF",
		greeting + "0\n": `speaks protocol "0"`,
		strings.ReplaceAll(greet(), "\n", "\r\n"): "ssh -T",
		strings.Repeat("y\n", maxBanner):          "1 MiB of other output",
	} {
		assert.ErrorContains(t, AwaitGreeting(bufio.NewReader(strings.NewReader(text)), io.Discard), want)
	}
}

// FuzzAwaitGreeting checks that no banner hides the greeting, or costs a byte of what follows.
func FuzzAwaitGreeting(f *testing.F) {
	f.Add("Welcome\r\nno newline")
	f.Add(strings.Repeat("x", 200))
	f.Fuzz(func(t *testing.T, banner string) {
		r := bufio.NewReaderSize(strings.NewReader(banner+greet()+"rest"), 64)
		var skipped strings.Builder
		err := AwaitGreeting(r, &skipped)
		if strings.Contains(banner, greeting) || len(banner) >= maxBanner-1 {
			return
		}
		require.NoError(t, err)
		rest, _ := io.ReadAll(r)
		require.Equal(t, banner+"\n|rest", skipped.String()+"|"+string(rest))
	})
}

// FuzzReceive checks that no input gives a sender more than its window.
func FuzzReceive(f *testing.F) {
	var stream bytes.Buffer
	encoder := gob.NewEncoder(&stream)
	for _, m := range []Message{Credit{Stdout, 0}, Data{Stream: Stderr, Rank: 1, Bytes: []byte("x")}, heartbeat{}, Failed{After: []int{1}}, Credit{Stdin, 1}} {
		require.NoError(f, encoder.Encode(&m))
	}
	f.Add(stream.Bytes())
	f.Fuzz(func(t *testing.T, stream []byte) {
		_, w := io.Pipe()
		c := Open(bytes.NewReader(stream), w)
		defer c.Close()
		flow := NewFlow(Window(1), c.Send)
		_ = c.Listen(0, func(m Message) {
			if credit, ok := m.(Credit); ok {
				_ = flow.Credit(credit)
			}
		}, nil)
		require.Zero(t, flow.inFlight)
	})
}

// pair returns two ends that read and drop what arrives.
func pair(t *testing.T) (a, b *Channel) {
	left, right := net.Pipe()
	a, b = Open(left, left), Open(right, right)
	for _, c := range []*Channel{a, b} {
		t.Cleanup(c.Close)
		go func() { _ = c.Listen(0, func(Message) {}, nil) }()
	}
	return a, b
}

func TestFullStreamHoldsUpNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const window = 1000
		arrived := make(chan Message, 100)
		sender := NewFlow(window, func(m Message) { arrived <- m })
		defer sender.Close()
		go func() {
			for sender.Send(Data{Stream: Stdout, Bytes: make([]byte, window/5)}) {
				continue
			}
		}()
		synctest.Wait()
		require.Len(t, arrived, 5)
		sender.Send(Data{Stream: Stderr, Bytes: []byte("x")})
		require.Len(t, arrived, 6)

		receiver := NewFlow(window, func(m Message) { assert.NoError(t, sender.Credit(m.(Credit))) })
		for _, want := range []int{5, 6} { // the first is too little to be worth a credit
			inbox := NewInbox()
			inbox.Add(receiver, (<-arrived).(Data))
			inbox.Close()
			inbox.Drain(func(Data) bool { return true })
			synctest.Wait()
			require.Len(t, arrived, want)
		}
	})
}

func TestHeartbeats(t *testing.T) {
	const timeout = 10 * time.Second
	for name, c := range map[string]struct{ beating, peerStopped, lost bool }{
		"beating": {beating: true}, "excused": {peerStopped: true}, "silent": {lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a, b := pair(t)
				var lost atomic.Bool
				a.SetPeerStopped(c.peerStopped)
				go func() { lost.Store(a.WatchLauncher(timeout)) }()
				if c.beating {
					go b.WatchLauncher(timeout)
				}
				time.Sleep(23*time.Second - 1)
				require.False(t, lost.Load())
				time.Sleep(time.Millisecond)
				require.Equal(t, c.lost, lost.Load())
			})
		})
	}
}

func TestDaemonOutlastsAnyShorterOutageAndGivesUpFirst(t *testing.T) {
	for _, timeout := range []time.Duration{time.Millisecond, time.Second, 3 * time.Second, 7777 * time.Millisecond, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			daemon, launcher := pair(t)
			launcher.Send(heartbeat{}) // just after a tick, which is the worst time
			begun, interval := time.Now(), BeatInterval(timeout)
			require.True(t, daemon.WatchLauncher(timeout))
			assert.GreaterOrEqual(t, DaemonLimit(timeout), interval+2*timeout+1200*time.Millisecond)
			assert.GreaterOrEqual(t, time.Since(begun), DaemonLimit(timeout))
			assert.LessOrEqual(t, time.Since(begun)+interval, LauncherLimit(timeout))
		})
	}
}
