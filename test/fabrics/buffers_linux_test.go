package fabrics_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/modex"
)

// The ranks.
const survivor, victim, bystander = 0, 1, 2

const (
	transferSize = 32 << 20 // more than any queue holds
	original     = 1        // fills a message
	reused       = 2        // fills a buffer that its caller has back
)

// A board is memory that all ranks map, so that they can follow each other without messages.
type board struct {
	victimPID, victimDone atomic.Int32
	received              [transferSize]byte
}

func newBoard(t *testing.T) (path string) {
	path = filepath.Join(t.TempDir(), "board")
	require.NoError(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, int64(unsafe.Sizeof(board{})))))
	return path
}

func mapBoard(path string) (*board, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	memory, err := unix.Mmap(int(f.Fd()), 0, int(unsafe.Sizeof(board{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*board)(unsafe.Pointer(unsafe.SliceData(memory))), err
}

// start begins the transfer with a peer, and returns this end's buffer.
func (b *board) start(world *volley.Comm, peer int, sends bool) (volley.Request, []byte) {
	if !sends {
		return world.Irecv(peer, 0, b.received[:]), b.received[:]
	}
	buf := bytes.Repeat([]byte{original}, transferSize)
	return world.Isend(peer, 0, buf), buf
}

// awaitFirstBytes polls, so that the caller knows that it is not inside the library.
func (b *board) awaitFirstBytes(r volley.Request) {
	for done := false; !done && b.received[0] == 0; {
		_, done, _ = r.Test()
	}
}

// swap exchanges long messages, and reports whether either end has said that it is the last time.
func swap(world *volley.Comm, peer int, last bool) (bool, error) {
	out, in := bytes.Repeat([]byte{original}, 100_000), make([]byte, 100_000)
	if last {
		out[0] = 0
	}
	_, err := world.Sendrecv(forever, peer, 1, out, peer, 1, in)
	if err == nil && !bytes.Equal(in[1:], out[1:]) {
		err = errors.New("a message between live ranks is damaged")
	}
	return last || in[0] == 0, err
}

// swapUntil swaps until one end's condition holds.
func swapUntil(world *volley.Comm, peer int, condition func() bool) (err error) {
	for last := false; !last && err == nil; {
		last, err = swap(world, peer, condition())
	}
	return err
}

// giveUp has the victim stop in the middle of a transfer, in which the survivor sends or receives as args[1] says. The
// survivor gives it up, takes its buffer back, and lets it resume. All the while it swaps with the bystander.
func giveUp(args []string) error {
	b, err := mapBoard(args[0])
	if err != nil {
		return err
	}
	launcher, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	failed := make(chan int, 1)
	p, err := volley.Init(forever, volley.WithModex(fabrics.Accuser{Modex: launcher, Failed: failed}))
	if err != nil {
		return err
	}
	switch world := p.World(); world.Rank() {
	case survivor:
		err = b.survive(world, args[1] == "send", failed)
	case victim:
		err = b.stopMidway(world, args[1] != "send")
	default:
		err = swapUntil(world, survivor, func() bool { return false })
	}
	return errors.Join(err, p.Close())
}

func (b *board) stopMidway(world *volley.Comm, sends bool) error {
	b.victimPID.Store(int32(os.Getpid()))
	if _, err := swap(world, survivor, true); err != nil {
		return err
	}
	r, buf := b.start(world, survivor, sends)
	b.awaitFirstBytes(r)
	runtime.LockOSThread()
	if err := unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGSTOP); err != nil {
		return err
	}
	_, err := r.Wait(forever)
	for range 5000 { // for what the library has left to do
		_, _, _ = world.Iprobe(victim, 0)
	}
	b.victimDone.Store(1)
	if !sends && err == nil && slices.Contains(buf, reused) {
		return errors.New("a receive has succeeded with bytes that were never sent")
	}
	return nil
}

func (b *board) survive(world *volley.Comm, sends bool, failed chan<- int) error {
	for _, peer := range []int{victim, bystander} {
		if _, err := swap(world, peer, false); err != nil {
			return err
		}
	}
	swapped := make(chan error)
	go func() { swapped <- swapUntil(world, bystander, func() bool { return b.victimDone.Load() != 0 }) }()

	r, buf := b.start(world, victim, sends)
	pid := int(b.victimPID.Load())
	if err := harness.AwaitStop(pid); err != nil {
		return err
	}
	failed <- victim
	_, err := r.Wait(forever)
	if err != nil && !errors.Is(err, volley.ErrProcFailed) {
		return err
	}
	fmt.Println("cut short:", err != nil)
	copy(buf, bytes.Repeat([]byte{reused}, transferSize))
	if err := errors.Join(unix.Kill(pid, unix.SIGCONT), <-swapped); err != nil {
		return err
	}
	switch {
	case sends && slices.Contains(b.received[:], reused):
		return errors.New("the buffer was read after its send had returned")
	case !sends && slices.Contains(buf, original):
		return errors.New("the buffer was written after its receive had returned")
	}
	return nil
}

// Without these a library on one host makes one copy of the whole message, which no stop can divide.
var inSteps = []string{"-x", "FI_SHM_DISABLE_CMA=1", "-x", "PSM2_KASSIST_MODE=none"}

func TestABufferIsLeftAloneOnceItsPeerIsGivenUp(t *testing.T) {
	onRows(t, fabrics.Built, func(t *testing.T, flags []string) {
		for _, direction := range []string{"receive", "send"} {
			t.Run(direction, func(t *testing.T) {
				cutShort := false
				for try := 0; try < 5 && !cutShort; try++ { // a transfer may outrun the stop
					job := harness.Job(3, harness.Program("give-up", newBoard(t), direction), slices.Concat(flags, inSteps)...)
					cutShort = slices.Contains(harness.Start(t, job).Wait().OK(t).Lines(), "cut short: true")
				}
				// An adapter finishes a transfer without its process.
				assert.True(t, cutShort || strings.Contains(t.Name(), "-verbs/"), "no transfer was cut short")
			})
		}
	})
}
