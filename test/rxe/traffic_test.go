//go:build verbs

package rxe_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

var forever = context.Background()

const longest = 200_000

// A traffic is one of two ranks that check messages, Puts, Gets and atomics on each other, while rank 0 carries out a script.
type traffic struct {
	world   *volley.Comm
	window  *volley.Window
	peer    int
	rounds  atomic.Int64
	out, in []byte // which are used again, and so get registered

	added, doubts uint64 // what the peer's counter is known to hold, and the atomics since then that may have been done
	allDoubts     int
}

// runTraffic takes each rank's verbs_devices, and then the script.
func runTraffic(args []string) error {
	rank, _ := strconv.Atoi(os.Getenv("PMI_RANK"))
	p, err := volley.Init(forever, volley.WithParam("verbs_devices", args[rank]))
	if err != nil {
		return err
	}
	t := &traffic{world: p.World(), peer: 1 - rank, out: make([]byte, longest), in: make([]byte, longest)}
	t.window, err = t.world.NewWindow(forever, 8+longest)
	if err != nil {
		return err
	}
	over := make(chan error, 1)
	if rank == 0 {
		go func() { over <- t.carryOut(args[2:]) }()
	} else {
		over <- nil
	}
	for done := []int{0}; done[0] == 0; t.rounds.Add(1) {
		err := cmp.Or(t.round(), volley.Allreduce(forever, t.world, []int{len(over)}, done, volley.Min))
		if err != nil {
			return err
		}
	}
	peer, _ := t.world.Peer(t.peer)
	fmt.Println(peer.Transports, "rounds:", t.rounds.Load(), "atomics in doubt:", t.allDoubts)
	return cmp.Or(<-over, t.window.Free(forever), p.Close())
}

func (t *traffic) round() error {
	round := int(t.rounds.Load())
	random := rand.New(rand.NewPCG(uint64(round), 0))
	size := 1 + random.IntN([]int{200, 9000, longest, longest}[round%4])
	out, in := t.out[:size], t.in[:size]
	if random.IntN(3) == 0 {
		out, in = make([]byte, size), make([]byte, size)
	}
	copy(out, testenv.Periodic(2*round+1-t.peer, size))
	if _, err := t.world.Sendrecv(forever, t.peer, 0, out, t.peer, 0, in); err != nil {
		return err
	}
	if !bytes.Equal(in, testenv.Periodic(2*round+t.peer, size)) {
		return fmt.Errorf("the message of round %d is wrong", round)
	}
	if _, err := t.window.Put(t.peer, 8, out).Wait(forever); err != nil {
		return err
	}
	if _, err := t.window.Get(t.peer, 8, in).Wait(forever); err != nil {
		return err
	}
	if !bytes.Equal(in, out) {
		return fmt.Errorf("the window is wrong in round %d", round)
	}
	return cmp.Or(t.add(), t.add(), t.add(), t.add())
}

func (t *traffic) add() error {
	old, err := t.window.FetchAdd(forever, t.peer, 0, 1)
	switch {
	case errors.Is(err, volley.ErrInDoubt):
		t.doubts++
		t.allDoubts++
	case err != nil:
		return err
	case old < t.added || old > t.added+t.doubts:
		return fmt.Errorf("the counter is %d after %d atomics, and %d in doubt", old, t.added, t.doubts)
	default:
		t.added, t.doubts = old+1, 0
	}
	return nil
}

// carryOut waits for some rounds before each step, and after the last.
func (t *traffic) carryOut(script []string) (err error) {
	for _, step := range script {
		t.awaitRounds(4)
		switch verb, rest, _ := strings.Cut(step, " "); verb {
		case "over":
			await(func() bool { return t.carrier() == rest })
		case "cut":
			count, _ := strconv.Atoi(rest)
			t.cut(count)
		default:
			if output, err := exec.Command("sh", "-ec", step).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", step, err, output)
			}
		}
	}
	t.awaitRounds(4)
	return nil
}

// await leaves a hang to the harness's watchdog.
func await(condition func() bool) {
	for !condition() {
		time.Sleep(5 * time.Millisecond)
	}
}

func (t *traffic) awaitRounds(count int64) {
	end := t.rounds.Load() + count
	await(func() bool { return t.rounds.Load() >= end })
}

func (t *traffic) carrier() string {
	peer, _ := t.world.Peer(t.peer)
	if peer.Fallback != "" {
		return "tcp"
	}
	return strings.Join(peer.Devices, ",")
}

// cut ends this process's TCP connections at random moments, some of them while a link is being mended. Each takes a queue pair with it.
func (t *traffic) cut(count int) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		t.awaitRounds(random.Int64N(3))
		time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		for fd := range 200 {
			address, _ := unix.Getpeername(fd)
			if _, connected := address.(*unix.SockaddrInet4); connected {
				_ = unix.Shutdown(fd, unix.SHUT_RDWR) // it may have been closed since
			}
		}
	}
}
