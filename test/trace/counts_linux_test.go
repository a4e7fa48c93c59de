package trace_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

const threads = 4

// onThreads runs work on several threads, all of which exist when it prints "ready". With wait, they
// start only at the end of standard input.
func onThreads(wait bool, work func()) {
	var ready, done sync.WaitGroup
	begin := make(chan struct{})
	ready.Add(threads)
	for range threads {
		done.Go(func() {
			runtime.LockOSThread() // so the thread ends with the goroutine
			ready.Done()
			<-begin
			work()
		})
	}
	ready.Wait()
	fmt.Println("ready")
	if wait {
		_, _ = os.Stdin.Read(make([]byte, 1))
	}
	close(begin)
	done.Wait()
}

func callsOf(n int) func() {
	return func() {
		for range n / threads {
			unix.Getppid()
		}
	}
}

// call makes a number of getppid calls, which nothing else does. With a second argument, it joins the job.
func call(args []string) error {
	onThreads(false, callsOf(number(args[0])))
	if len(args) > 1 {
		return ranks.InJob(func(*volley.Process) error { return nil })
	}
	return nil
}

func TestSystemCallsOfEveryThread(t *testing.T) {
	t.Parallel()
	r := traced(t, "-n", 1, harness.Program("call", "40000"), ":", "-n", 1, harness.Program("call", "8000"))
	assert.Contains(t, r.details("rank 0").text, "system calls: getppid 40000,")
	assert.Contains(t, r.details("rank 1").text, "getppid 8000,")
}

func TestCountingStartsAtTheFirstInstruction(t *testing.T) {
	t.Parallel()
	program := testenv.Command(t, "true")
	r := traced(t, "-n", 1, program)
	log := harness.Start(t, []string{testenv.Command(t, "strace"), "-qq", program}).Wait().OK(t).Stderr
	assert.Equal(t, strings.Count(log, "\n")-1, r.count("rank 0", "syscalls"), "all but the execve of\n%s", log)
}

// touch writes to a number of fresh pages.
func touch(args []string) error {
	size := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, (number(args[0])+1)*size, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // fails where there are none
	for i := size; i < len(memory); i += size {
		memory[i] = 1
	}
	return nil
}

func TestPageFaults(t *testing.T) {
	t.Parallel()
	r := traced(t, "-n", 1, harness.Program("touch", "0"), ":", "-n", 1, harness.Program("touch", "10000"))
	assert.InDelta(t, 10000, r.count("rank 1", "faults")-r.count("rank 0", "faults"), 300, "Go's own start varies")
}

const diskPages = 50

// pageIn writes a file, evicts it, and reads it back a page at a time.
func pageIn(args []string) error {
	file, err := os.Create(args[0])
	if err != nil {
		return err
	}
	defer file.Close()
	size := os.Getpagesize()
	_, err = file.Write(make([]byte, diskPages*size))
	if err := errors.Join(err, file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)); err != nil {
		return err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, diskPages*size, unix.PROT_READ, unix.MAP_SHARED)
	if err == nil {
		err = unix.Madvise(memory, unix.MADV_RANDOM)
	}
	var sum byte
	for i := 0; i < len(memory); i += size {
		sum += memory[i]
	}
	var usage unix.Rusage
	err = errors.Join(err, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	fmt.Println("sum", sum, "after major faults:", usage.Majflt)
	return err
}

func TestMajorFaults(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var system unix.Statfs_t
	if err := unix.Statfs(dir, &system); err != nil || system.Type == unix.TMPFS_MAGIC {
		testenv.Missing(t, "this test needs TMPDIR on a disk")
	}
	r := traced(t, "-n", 1, harness.Program("pagein", filepath.Join(dir, "pages")))
	byKernel := number(r.find(`after major faults: (\d+)`))
	assert.Greater(t, byKernel, diskPages/2, "the kernel need not evict every page")
	assert.InDelta(t, byKernel, r.count("rank 0", "major"), 5)
	assert.Regexp(t, `rank 0: \d+ page faults had to wait for a disk`, r.text)
}
