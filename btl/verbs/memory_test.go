//go:build verbs && linux && cgo

package verbs

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/cgo/ibverbs"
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

func TestRegisteredMemoryDoesNotGrowWithPeers(t *testing.T) {
	rxe.NeedVM(t) // where queue pairs lock nothing
	require.Zero(t, pinned(t))
	p := connectPair(t, "")
	each := pinned(t) / 2
	require.Positive(t, each)
	require.Less(t, each, 4<<10)

	const more = 8
	hub := p.open(2, "")
	for rank := range more {
		peer, result := p.open(3+rank, ""), make(chan error, 1)
		go func() { result <- hub.Connect(p.ctx, peer.host.Self, peer.record) }()
		p.until(func() bool { return len(result) > 0 }, hub, peer)
		require.NoError(t, <-result)
	}
	p.stream(make([]byte, btl.MaxStream))
	require.Len(t, hub.devices[0].links, more)
	assert.Equal(t, each*(3+more), pinned(t))
}

func TestRegisteringLeavesNothingBehind(t *testing.T) {
	d := connectPair(t, "").a.link.device
	mappings := func() int { return bytes.Count(readSelf(t, "maps"), []byte("\n")) }
	memory := make([]byte, 1<<20)
	mapped, locked := mappings(), pinned(t)
	for i := range 10_000 {
		r, err := d.register(memory[i*97:][:100], ibverbs.RemoteRead)
		require.NoError(t, err)
		d.release(r)
	}
	assert.Less(t, mappings(), mapped+20) // the runtime may add a few
	assert.Equal(t, locked, pinned(t))
}

func TestReusedAddressesSendTheirNewBytes(t *testing.T) {
	const size = 256 << 10
	p := connectPair(t, "")
	sendFilled := func(b []byte, fill int) {
		copy(b, bytes.Repeat([]byte{byte(fill)}, size))
		require.Equal(t, size, bytes.Count(p.stream(b), []byte{byte(fill)}))
	}
	const access, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	mapping, err := unix.Mmap(-1, 0, size, access, flags)
	require.NoError(t, err)
	defer unix.Munmap(mapping)
	for round := 1; round < 5; round++ {
		_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&mapping[0]), size, access, flags|unix.MAP_FIXED)
		require.NoError(t, err)
		sendFilled(mapping, round)
		sendFilled(make([]byte, size), round+100)
		debug.FreeOSMemory()
	}
	require.Zero(t, p.a.link.device.copied)
}

func TestChildrenDuringTransfers(t *testing.T) {
	p := connectPair(t, "")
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
	for round := 0; ; round++ {
		payload := bytes.Repeat([]byte{byte(round), byte(round >> 8), 1}, 30_000)
		assert.True(t, bytes.Equal(payload, p.stream(payload)))
		select {
		case <-finished:
			return
		default:
		}
	}
}
