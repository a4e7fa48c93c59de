package service

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
)

// segments returns where this process maps shared memory of volley's, by the inode of each file.
func segments(t *testing.T) map[string][2]int64 {
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	found := map[string][2]int64{}
	for line := range strings.Lines(string(maps)) {
		if fields := strings.Fields(line); strings.Contains(line, "memfd:volley") {
			var start, end int64
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			require.NoError(t, err)
			found[fields[4]] = [2]int64{start, end}
		}
	}
	return found
}

func TestRubbishInSharedMemoryHarmsOnlyItsClient(t *testing.T) {
	r := newRig(t, "shm")
	r.server.Streams("stream")
	bystander := r.connect()
	r.calling = newProcess(t, volley.WithParam("btl", r.btl))
	memory, err := os.OpenFile("/proc/self/mem", os.O_RDWR, 0)
	require.NoError(t, err)
	defer memory.Close()
	for seed := range 40 {
		random, before := rand.New(rand.NewPCG(uint64(seed), 3)), segments(t)
		c := r.dial()
		r.echoes(c, random.IntN(100<<10))
		added := segments(t)
		maps.DeleteFunc(added, func(inode string, _ [2]int64) bool { return before[inode] != [2]int64{} })
		require.Len(t, added, 1, "a client shares one file with its server")

		thaw, thawServer := r.freeze(&c.end), r.freeze(&r.server.end) // neither unmaps it meanwhile
		for _, span := range added {
			rubbish := pattern(int(span[1] - span[0]))
			for line := 4096; line < len(rubbish); line += 64 { // most lines pass for the start of a record
				stamp := 1<<31 | (line-4096)%(64<<10)/64 + 1024*(seed%2)
				binary.LittleEndian.PutUint64(rubbish[line:], uint64(stamp)<<32|uint64(random.IntN(4))<<24|uint64(random.IntN(1<<random.IntN(24))))
				rubbish[line+8] %= 12
			}
			if seed%4 < 2 {
				clear(rubbish[:4096])
			}
			_, err := memory.WriteAt(rubbish, span[0])
			require.NoError(t, err)
		}
		thawServer()
		r.echoes(bystander, 50<<10)
		thaw()
		require.NoError(t, c.Close())
		r.echoes(bystander, 8)
		r.until(&r.server.end, func() bool { return len(r.server.conns) == 1 })
	}
}

func TestARequestIsTheHandlersOwnCopy(t *testing.T) {
	r := newRig(t, "shm")
	addresses := make(chan int64, 1)
	r.server.Handle("where", func(_ context.Context, request, _ []byte) ([]byte, error) {
		addresses <- int64(sys.Address(request))
		return nil, nil
	})
	c := r.connect()
	for _, size := range []int{1, 10 << 10, 1 << 20} {
		require.NoError(t, <-start(r.ctx, c, "where", make([]byte, size)))
		at := <-addresses
		for _, span := range segments(t) {
			assert.False(t, span[0] <= at && at < span[1])
		}
	}
}

func TestTheBestCommonTransportIsUsed(t *testing.T) {
	r := newRig(t, "shm,tcp")
	r.listen(r.server)
	for btl, want := range map[string]string{"tcp,shm": "shm", "tcp": "tcp"} {
		r.calling = newProcess(t, volley.WithParam("btl", btl))
		assert.Equal(t, want, r.dial().Transport())
	}
	r = newRig(t, "shm")
	r.listen(r.server)
	_, err := Dial(r.ctx, newProcess(t, volley.WithParam("btl", "tcp")), r.address)
	isOpError(t, err, ErrRefused)
	assert.ErrorContains(t, err, "it has shm, and this client tcp")
}

func TestAClientCannotPassDescriptors(t *testing.T) {
	r := newRig(t, "shm")
	r.listen(r.server)
	socket, err := net.Dial("unix", strings.TrimPrefix(r.address, pathPrefix))
	require.NoError(t, err)
	defer socket.Close()
	if err := sys.WithFD(socket.(*net.UnixConn), func(fd int) error {
		_, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSRIGHTS)
		return err
	}); err != nil {
		testenv.Missing(t, "this test needs Linux 6.16: %v", err)
	}
	assert.ErrorIs(t, sys.SendFDs(socket.(*net.UnixConn), 0, int(os.Stdin.Fd())), syscall.EPERM)
}
