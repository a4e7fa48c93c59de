package chaos_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// patient leaves a death to be found without any timeout.
const patient = "VOLLEY_FAILURE_TIMEOUT=1h"

func survives(t *testing.T, s setup, n int, survivors []int, script string, args ...string) {
	t.Helper()
	j := s.start(t, n, harness.Program(script, args...), patient)
	defer j.logOnFailure()
	j.requireDone(survivors...)
}

// midTransfer has rank 1 die in a stream of messages to rank 0, or from it.
func midTransfer(r *rank) {
	size, _ := strconv.Atoi(r.args[0])
	sender := map[string]int{"sender": 1, "receiver": 0}[r.args[1]]
	r.barrier()
	if r.me < 2 {
		whole, buf := message(0, 0, size), make([]byte, size)
		var err error
		for n := 0; err == nil; n++ {
			began := time.Now()
			if r.me == sender {
				err = r.world.Send(forever, 1-r.me, 0, whole)
			} else if _, err = r.world.Recv(forever, sender, 0, buf); err == nil {
				r.True(bytes.Equal(whole, buf), "message %d is damaged", n)
				clear(buf)
			}
			if n == 1 && r.me == 1 {
				time.AfterFunc(time.Since(began)/2, func() { r.signal(unix.SIGKILL) })
			}
		}
		r.ErrorIs(err, volley.ErrProcFailed)
	}
	_, err := r.world.Sendrecv(forever, 2-r.me, 1, nil, 2-r.me, 1, nil)
	r.NoError(err, "the other two still talk")
	r.shrink(r.world, 0, 2)
}

func TestKillInMidTransfer(t *testing.T) {
	for length, size := range map[string]int{"short": 10_000, "long": testbed.Size(8<<20, 64<<20)} {
		for _, role := range []string{"sender", "receiver"} {
			t.Run(length+","+role, func(t *testing.T) {
				together(t, everySetup(), func(t *testing.T, s setup) {
					survives(t, s, 3, []int{0, 2}, "midTransfer", strconv.Itoa(size), role)
				})
			})
		}
	}
}

// twice loses rank 1, to which the program has sent nothing, and then rank 0 in the next agreement.
func twice(r *rank) {
	wildcard := r.world.Irecv(volley.AnySource, 0, nil)
	if r.me == 1 {
		r.signal(unix.SIGKILL)
	}
	_, err := wildcard.Wait(forever)
	r.ErrorIs(err, volley.ErrProcFailed)
	var failure *volley.OpError
	r.ErrorAs(err, &failure)
	r.Equal(1, failure.Rank)
	r.Equal([]int{1}, ranksOf(r.world.AckFailed()))
	r.barrier() // so that no wildcard is revoked
	r.world.Revoke()
	c, err := r.world.Shrink(forever)
	r.NoError(err)
	r.Equal([]int{0, 2, 3, 4}, ranksOf(c.Group()))

	// The agreement cannot end before rank 4 joins it, so its root dies in the middle.
	switch r.me {
	case 0:
		time.AfterFunc(20*time.Millisecond, func() { r.signal(unix.SIGKILL) })
	case 4:
		_, err := c.Recv(forever, 0, 0, nil)
		r.ErrorIs(err, volley.ErrProcFailed)
	}
	flags, err := c.Agree(forever, 0b11111&^(1<<r.me))
	r.ErrorIs(err, volley.ErrProcFailed)
	r.Equal(uint64(0b00011), flags)
	r.shrink(c, 2, 3, 4)
}

func TestSecondFailureDuringRecovery(t *testing.T) {
	together(t, everySetup(), func(t *testing.T, s setup) { survives(t, s, 5, []int{2, 3, 4}, "twice") })
}

// closeAtOnce has rank 1 make first contact with rank 3 and close, with unread messages, a receive that
// waits, and a dead rank 4. Rank 3 makes no call until rank 1 has closed, which it learns from the FIFO in args.
func closeAtOnce(r *rank) {
	const count = 100
	switch r.me {
	case 2, 4:
		r.NoError(r.world.Send(forever, 1, 0, []byte("never read")))
		r.NoError(r.world.Ssend(forever, 1, 1, nil))
		if r.me == 4 {
			r.signal(unix.SIGKILL)
		}
		_, err := r.world.Recv(forever, 1, 0, nil)
		r.ErrorIs(err, volley.ErrPeerClosed)
	case 1:
		blocked := make(chan error)
		go func() {
			_, err := r.world.Recv(forever, 2, 2, nil)
			blocked <- err
		}()
		for _, from := range []int{2, 4} {
			_, err := r.world.Recv(forever, from, 1, nil)
			r.NoError(err)
		}
		for i := range count {
			r.NoError(r.world.Send(forever, 3, 0, []byte{byte(i)}))
		}
		r.NoError(r.Close())
		r.ErrorIs(<-blocked, volley.ErrClosed)
		r.NoError(os.WriteFile(r.args[0], nil, 0))
	case 3:
		_, err := os.ReadFile(r.args[0])
		r.NoError(err)
		for i := range count {
			got, _, err := r.world.RecvAppend(forever, 1, 0, nil)
			r.NoError(err)
			r.Equal([]byte{byte(i)}, got)
		}
		_, err = r.world.Recv(forever, 1, 0, nil)
		r.ErrorIs(err, volley.ErrPeerClosed)
	}
}

func TestCloseNeitherLosesSendsNorWaitsForTheDead(t *testing.T) {
	together(t, everySetup(), func(t *testing.T, s setup) {
		closed := filepath.Join(t.TempDir(), "closed")
		require.NoError(t, unix.Mkfifo(closed, 0o600))
		survives(t, s.apart(t, 4), 5, []int{0, 1, 2, 3}, "closeAtOnce", closed)
	})
}

// holdings counts what links take: sockets that do not listen, handles on processes, and shared mappings.
type holdings struct{ sockets, processes, mappings int }

func (r *rank) holdings() (h holdings) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	r.NoError(err)
	for _, entry := range descriptors {
		fd, _ := strconv.Atoi(entry.Name())
		if kind, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.Contains(kind, "pidfd") {
			h.processes++
		} else if _, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE); err == nil {
			if listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens == 0 {
				h.sockets++
			}
		}
	}
	mappings, err := os.ReadFile("/proc/self/maps")
	r.NoError(err)
	// The launcher's table of records stays until Close.
	h.mappings = strings.Count(string(mappings), "memfd:") - strings.Count(string(mappings), "memfd:volley-pmi")
	return h
}

// freed has rank 1 lose all the others, with operations pending on each.
func freed(r *rank) {
	const size = 1 << 20
	if r.me != 1 {
		_, err := r.world.Recv(forever, 1, 1, nil)
		r.NoError(err)
		r.world.Isend(1, 3, make([]byte, size)) // never matched
		_, err = r.world.Recv(forever, 1, 1, nil)
		r.NoError(err)
		r.signal(map[string]unix.Signal{"kill": unix.SIGKILL, "stop": unix.SIGSTOP}[r.args[0]])
		select {}
	}
	others := []int{0, 2, 3, 4}
	var requests []volley.Request
	var buffers []weak.Pointer[[size]byte]
	for _, other := range others {
		r.NoError(r.world.Ssend(forever, other, 1, nil))
		in, out := new([size]byte), new([size]byte)
		requests = append(requests, r.world.Irecv(other, 2, in[:]), r.world.Isend(other, 2, out[:]))
		buffers = append(buffers, weak.Make(in), weak.Make(out))
	}
	linked := r.holdings()
	r.Greater(linked.sockets, len(others))
	r.Equal(r.args[1] == "shm", linked.mappings > len(others))
	for _, other := range others {
		r.NoError(r.world.Send(forever, other, 1, nil))
	}
	for _, request := range requests {
		_, err := request.Wait(forever)
		r.ErrorIs(err, volley.ErrProcFailed)
	}
	r.EventuallyWithT(func(t *assert.CollectT) {
		runtime.GC()
		now := r.holdings()
		assert.LessOrEqual(t, now.sockets, 1, "only the launcher's may stay")
		assert.LessOrEqual(t, now.mappings, 1, "only this rank's own mapping may stay")
		assert.Zero(t, now.processes)
		held := slices.IndexFunc(buffers, func(b weak.Pointer[[size]byte]) bool { return b.Value() != nil })
		assert.Negative(t, held, "this buffer is still held")
	}, testenv.Patience/4, 20*time.Millisecond)
}

func TestWhatAFailedPeerHeldIsFreed(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"kill", "stop"} {
		t.Run(how, func(t *testing.T) {
			together(t, everySetup(), func(t *testing.T, s setup) {
				j := s.start(t, 5, harness.Program("freed", how, s.transport))
				defer j.logOnFailure()
				j.requireDone(1)
			})
		})
	}
}
