package process_test

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// The test binary is much larger than a program that only uses volley, so this builds one.
func TestResidentMemory(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "resident")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-race=false", "-o", program, "./testdata/resident").CombinedOutput()
	require.NoError(t, err, "%s", output)

	for _, c := range []struct {
		ranks, limitMiB int
		mode, btl       string
	}{{2, 4, "init", ""}, {64, 4, "init", ""}, {3, 32, "flood", "shm"}, {3, 32, "flood", "tcp"}} {
		t.Run(fmt.Sprint(c.mode, " ", c.ranks, " ", c.btl), func(t *testing.T) {
			var peaks []int
			job := harness.Job(c.ranks, []string{program, c.mode})
			for _, line := range harness.Start(t, job, harness.Env("VOLLEY_BTL="+c.btl)).Wait().OK(t).Lines() {
				peak, err := strconv.Atoi(line)
				require.NoError(t, err)
				peaks = append(peaks, peak)
			}
			require.Len(t, peaks, c.ranks)
			t.Logf("at most %d KiB", slices.Max(peaks))
			require.Less(t, slices.Max(peaks), c.limitMiB<<10)
		})
	}
}

const (
	hugeSize  = 1<<32 + 3<<20 + 1
	markSize  = 2 << 20
	hugeBlock = 16 << 20
)

// A huge message is zero but for marks, which lie across the offsets where narrow integers wrap.
var marks = []int{0, 1<<31 - markSize/2, 1<<32 - markSize/2, hugeSize - markSize}

func (p *worker) moveHuge(sending bool, peer int) error {
	buf, err := unix.Mmap(-1, 0, hugeSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return err
	}
	defer unix.Munmap(buf)
	if err := foldUnmarked(buf); err != nil {
		return err
	}
	if sending {
		for n, offset := range marks {
			copy(buf[offset:], testenv.Periodic(n, markSize))
		}
		return p.world.Send(forever, peer, 0, buf)
	}
	status, err := p.world.Recv(forever, peer, 0, buf)
	for n, offset := range marks {
		if !bytes.Equal(buf[offset:][:markSize], testenv.Periodic(n, markSize)) {
			err = errors.Join(err, fmt.Errorf("the mark at %d is damaged", offset))
		}
	}
	p.answer = status.Len
	return err
}

// foldUnmarked maps one block of memory over every block of buf that has no mark.
func foldUnmarked(buf []byte) error {
	fd, err := unix.MemfdCreate("block", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	err = unix.Ftruncate(fd, hugeBlock)
	for start := 0; start+hugeBlock <= len(buf) && err == nil; start += hugeBlock {
		if !slices.ContainsFunc(marks, func(mark int) bool { return mark < start+hugeBlock && start < mark+markSize }) {
			_, err = unix.MmapPtr(fd, 0, unsafe.Pointer(&buf[start]), hugeBlock, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE)
		}
	}
	return err
}

func TestMessageOver4GiB(t *testing.T) {
	if testing.Short() || race.Enabled {
		t.Skip("it takes seconds, and far longer under the race detector")
	}
	onPaths(t, func(t *testing.T, p path) {
		if !testenv.Long() && p.name != "shm" && p.name != "tcp-two-links" {
			t.Skip("only in the long run")
		}
		ranks := p.start(t, 2)
		ranks[0].post("send-huge", 1)
		require.Equal(t, hugeSize, ranks[1].count("recv-huge", 0))
		ranks[0].succeeds()
		talk(ranks[0], ranks[1], p.transport)
	})
}
