package conformance

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/tcp"
	"github.com/volley/volley/internal/param"
)

// A verdict is a testing.TB that collects failures instead of failing.
type verdict struct {
	testing.TB
	mu       sync.Mutex
	failures []string
	cleanups []func()
}

func (v *verdict) Errorf(format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.failures = append(v.failures, fmt.Sprintf(format, args...))
}

func (v *verdict) Failed() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.failures != nil
}

func (v *verdict) FailNow()         { runtime.Goexit() }
func (v *verdict) Cleanup(f func()) { v.cleanups = append(v.cleanups, f) }

// A faulty transport is TCP with one part replaced.
type faulty struct {
	btl.Transport
	host       func(*btl.Host)
	send       func(l btl.Link, header, payload []byte) bool
	shutdown   func(btl.Link)
	ended      func(btl.Sink, error)
	discarding bool // hides the descriptor
}

func (f *faulty) Open(host btl.Host) ([]byte, error) {
	attach := host.Attach
	host.Attach = func(peer btl.Name, link btl.Link) (btl.Sink, error) {
		sink, err := attach(peer, faultyLink{link, f})
		return faultySink{sink, f}, err
	}
	if f.host != nil {
		f.host(&host)
	}
	return f.Transport.Open(host)
}

func (f *faulty) Descriptor() int {
	if f.discarding {
		return -1
	}
	return f.Transport.(btl.Descriptor).Descriptor()
}

type faultyLink struct {
	btl.Link
	*faulty
}

func (l faultyLink) Send(header, payload []byte) bool {
	if l.send != nil {
		return l.send(l.Link, header, payload)
	}
	return l.Link.Send(header, payload)
}

func (l faultyLink) Shutdown() {
	if l.shutdown != nil {
		l.shutdown(l.Link)
	}
	l.Link.Shutdown()
}

type faultySink struct {
	btl.Sink
	*faulty
}

func (s faultySink) Ended(err error) {
	if s.ended != nil {
		s.ended(s.Sink, err)
		return
	}
	s.Sink.Ended(err)
}

var escaped []byte

func TestBrokenTransportsFail(t *testing.T) {
	testOver := t.Context()
	for title, c := range map[string]struct {
		faulty
		check     func(*rig)
		complaint string
	}{
		"truncates the longest frame": {faulty{send: func(l btl.Link, header, payload []byte) bool {
			return l.Send(header, payload[:min(len(payload), l.Limits().MaxFrame-len(header)-1)])
		}}, checkBackPressure, "not what was sent"},
		"drops frames when full": {faulty{send: func(l btl.Link, header, payload []byte) bool {
			l.Send(header, payload)
			return true
		}}, checkBackPressure, "without bound"},
		"allocates": {faulty{send: func(l btl.Link, header, payload []byte) bool {
			escaped = make([]byte, 64)
			return l.Send(header, payload)
		}}, checkAllocations, "allocations"},
		"never wakes": {faulty{discarding: true}, checkWakeUp, "still waiting"},
		"loses frames in Shutdown": {faulty{
			shutdown: btl.Link.Abort,
			ended:    func(s btl.Sink, _ error) { s.Ended(nil) },
		}, checkShutdownLoaded, "frames delivered before Ended"},
		"hides an Abort": {faulty{ended: func(s btl.Sink, _ error) { s.Ended(nil) }}, checkAbort, "aborted"},
		"ends twice": {faulty{ended: func(s btl.Sink, err error) {
			s.Ended(err)
			s.Ended(err)
		}}, checkShutdownUnused, "after Ended"},
		"ignores the secret": {faulty{host: func(h *btl.Host) {
			h.Secret = func(context.Context, uint64) ([]byte, error) { return nil, nil }
		}}, checkWrongSecret, "wrong secret"},
		"leaks a descriptor": {faulty{host: func(*btl.Host) {
			fd, _ := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 0)
			t.Cleanup(func() { unix.Close(fd) })
		}}, checkOpen, "descriptors have leaked"},
		"leaks a goroutine": {faulty{host: func(*btl.Host) {
			go func() { <-testOver.Done() }()
		}}, checkOpen, "goroutines have leaked"},
	} {
		t.Run(title, func(t *testing.T) {
			timeout := time.Minute
			if c.discarding {
				timeout = time.Second
			}
			v := &verdict{TB: t}
			var run sync.WaitGroup
			run.Go(func() {
				defer func() {
					for _, cleanup := range slices.Backward(v.cleanups) {
						cleanup()
					}
				}()
				r := newRig(v, func() btl.Transport {
					f := c.faulty
					f.Transport = tcp.New(param.Values{})
					return &f
				}, false, timeout)
				c.check(r)
				r.finish()
			})
			run.Wait()
			require.Contains(t, strings.Join(v.failures, "\n"), c.complaint)
		})
	}
}
