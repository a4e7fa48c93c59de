//go:build verbs && linux && cgo

package verbs

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

func readSelf(t *testing.T, name string) []byte {
	text, err := os.ReadFile("/proc/self/" + name)
	require.NoError(t, err)
	return text
}

// pinned returns how many KiB the kernel has locked for devices.
func pinned(t *testing.T) int {
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmPin:\s*(\d+)`).FindSubmatch(readSelf(t, "status"))[1]))
	require.NoError(t, err)
	return kib
}

func TestRegisteredMemoryDoesNotGrowWithAFewPeers(t *testing.T) {
	rxe.NeedVM(t) // where queue pairs lock nothing
	require.Zero(t, pinned(t))
	p := connectPair(t, "")
	each := pinned(t) / 2
	require.Positive(t, each)
	require.Less(t, each, 4<<10)

	const more = 8
	for rank := range more {
		p.connect(p.a, p.open(2+rank, ""))
	}
	assert.Equal(t, each*(2+more), pinned(t))
}

func TestABufferIsCopiedUntilRegisteringHasPaid(t *testing.T) {
	p := connectPair(t, "").withCosts(1)
	payload, d := bytes.Clone(testenv.Noise(1, btl.MaxStream)), p.a.link.device
	require.False(t, p.get(p.b.target, payload))
	require.True(t, bytes.Equal(payload, p.stream(payload)))
	assert.Equal(t, [2]int{len(payload), 0}, [2]int{d.copied, d.registered}, "its first use")

	for d.registered == 0 {
		p.withCosts(1).stream(payload)
	}
	for p.b.link.device.registered == 0 {
		p.withCosts(1).stream(payload)
	}
	copied := d.copied + p.b.link.device.copied
	for seed := range 3 {
		copy(payload, testenv.Noise(seed, len(payload)))
		require.True(t, bytes.Equal(payload[seed:], p.stream(payload[seed:])))
		require.True(t, p.get(p.b.target[:50_000], payload[seed+9:]))
		require.True(t, bytes.Equal(payload[seed+9:][:50_000], p.b.target[:50_000]))
	}
	assert.Equal(t, [2]int{copied, len(payload)}, [2]int{d.copied + p.b.link.device.copied, d.registered})

	small := make([]byte, 10_000)
	for range 3 {
		p.withCosts(0).stream(small)
	}
	assert.Equal(t, len(payload), d.registered, "one below verbs_zero_copy_from")
}

func TestAGetIntoMemoryThatIsNotRegistered(t *testing.T) {
	p := connectPair(t, "").withCosts(0)
	payload := testenv.Noise(1, btl.MaxStream)
	p.stream(payload)
	dst := make([]byte, len(payload)-1)
	require.True(t, p.withCosts(1000).get(dst, payload))
	require.True(t, bytes.Equal(payload[:len(dst)], dst))
	assert.Equal(t, len(dst), p.b.link.device.copied)
}

func TestAKeyIsGoodOnOneLink(t *testing.T) {
	p := connectPair(t, "").withCosts(0)
	payload := make([]byte, 100_000)
	p.stream(payload)
	key, old := p.a.link.Expose(nil, payload), p.a.link
	r, _ := old.device.find(payload, true)
	require.True(t, r.InUse())
	p.do(old.Abort)
	p.until(func() bool { return p.a.ended && p.b.ended })
	assert.False(t, r.InUse(), "the end of the link conceals it")

	result := make(chan error, 1)
	go func() { result <- old.Redial(p.ctx) }()
	p.until(func() bool { return len(result) > 0 && p.b.link.credits > 0 })
	require.NoError(t, <-result)
	assert.False(t, p.b.link.Get(p.b.target[:8], key, p.b))
	assert.True(t, p.get(p.b.target[:8], payload))
	p.do(p.a.link.Abort)
	p.until(func() bool { return p.a.link.state == ended && p.b.link.state == ended })
}

func TestTheCacheKeepsToItsLimitAndLetsGoOfDeadBuffers(t *testing.T) {
	const size, limit = 64 << 10, 512 << 10
	rxe.NeedVM(t)
	p := connectPair(t, "").withCosts(0)
	p.stream(make([]byte, 100))
	p.b.link.device.sizes.Callers, p.a.link.device.sizes.Callers = 0, limit
	before := pinned(t)
	var buffers [][]byte
	for seed := range 30 {
		buffers = append(buffers, bytes.Clone(testenv.Noise(seed, size)))
		require.True(t, bytes.Equal(buffers[seed], p.stream(buffers[seed])))
		require.LessOrEqual(t, pinned(t)-before, limit>>10)
	}
	require.Equal(t, 30*size, p.a.link.device.registered)
	require.Greater(t, pinned(t)-before, limit>>11)
	runtime.KeepAlive(buffers)
	p.until(func() bool {
		runtime.GC()
		return pinned(t) == before
	})
}

// A stale hit would send the bytes of pages that the address no longer has, or receive into them.
func TestReusedAddressesSendTheirNewBytes(t *testing.T) {
	const size = 128 << 10
	p := connectPair(t, "").withCosts(0)
	d, mark := p.a.link.device, byte(0)
	sendFilled := func(from, to []byte) {
		mark++
		copy(from, bytes.Repeat([]byte{mark}, size))
		p.b.target = to
		if !p.get(to, from) {
			p.stream(from)
		}
		require.Equal(t, size, bytes.Count(to, []byte{mark}))
	}
	stop, collecting := make(chan struct{}), sync.WaitGroup{}
	defer collecting.Wait()
	defer close(stop)
	collecting.Go(func() {
		for range time.Tick(20 * time.Millisecond) {
			select {
			case <-stop:
				return
			default:
				runtime.GC()
			}
		}
	})

	addresses, reused := map[uintptr]bool{}, 0
	for round := 1; reused < 8; round++ {
		p.b.target = nil
		debug.FreeOSMemory()
		from, to := make([]byte, size), make([]byte, size)
		if addresses[sys.Address(from)] {
			reused++
		}
		addresses[sys.Address(from)] = true
		sendFilled(from, to)
		sendFilled(from, to)
		require.Equal(t, round*size, d.registered, "the second use is a hit")
	}

	const access, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	mapping, err := unix.Mmap(-1, 0, 2*size, access, flags)
	require.NoError(t, err)
	defer unix.Munmap(mapping)
	for range 4 {
		before := d.registered
		_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&mapping[0]), 2*size, access, flags|unix.MAP_FIXED)
		require.NoError(t, err)
		sendFilled(mapping[:size], mapping[size:])
		sendFilled(mapping[:size], mapping[size:])
		require.Equal(t, before+2*size, d.registered, "it is registered for each transfer")
	}
	require.Zero(t, d.copied+p.b.link.device.copied)
}

// Until it is written, a fresh page is the system's one page of zeros.
func TestABufferThatIsSentBeforeItIsWritten(t *testing.T) {
	p := connectPair(t, "").withCosts(0)
	debug.FreeOSMemory()
	payload := make([]byte, btl.MaxStream)
	p.stream(payload)
	copy(payload, testenv.Noise(1, len(payload)))
	require.True(t, bytes.Equal(payload, p.stream(payload)))
}

func TestChildrenDuringTransfers(t *testing.T) {
	p := connectPair(t, "").withCosts(0)
	busybox := testenv.Command(t, "busybox") // it starts quickly
	list := func() []byte {
		listing, err := exec.Command(busybox, "ls", "-l", "/proc/self/fd").Output()
		assert.NoError(t, err)
		return listing
	}
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for range 100 {
			assert.NotRegexp(t, "infiniband|socket|eventpoll", string(list()))
		}
	}()
	for round, payload := 0, make([]byte, 90_000); ; round++ {
		copy(payload, bytes.Repeat([]byte{byte(round), byte(round >> 8), 1}, 30_000))
		assert.True(t, bytes.Equal(payload, p.stream(payload)))
		select {
		case <-finished:
			return
		default:
		}
	}
}
