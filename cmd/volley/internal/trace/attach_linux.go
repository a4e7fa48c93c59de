//go:build amd64 || arm64

package trace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Attach traces running processes, and those that they start from now on.
func Attach(pids []int) (*Tracer, error) {
	t := &Tracer{}
	if err := t.attach(pids, map[string]uint32{}); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Tracer) attach(pids []int, sizes map[string]uint32) error {
	for _, pid := range pids {
		fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("cannot attach to %d: it is a thread; give its process's id", pid)
		} else if err != nil {
			return fmt.Errorf("cannot attach to %d: %w", pid, err)
		}
		t.processes = append(t.processes, os.NewFile(uintptr(fd), "pidfd"))
	}
	sizes[bpfMapWanted] = uint32(len(pids))
	if err := t.start(sizes); err != nil {
		return err
	}
	for _, pid := range pids {
		if err := t.objects.Wanted.Put(uint32(pid), uint32(0)); err != nil {
			return err
		}
	}
	// Repeat, because a thread may start another before the iterator reaches it.
	for adopted := int64(1); adopted > 0; {
		var err error
		adopted, err = iterate(t.objects.AdoptThreads)
		if err != nil {
			return err
		}
	}
	_, err := iterate(t.objects.AdoptSockets)
	return err
}

// Wait returns when every process attached to has exited, or ctx has ended.
func (t *Tracer) Wait(ctx context.Context) {
	for _, process := range t.processes {
		stop := context.AfterFunc(ctx, func() { _ = process.SetReadDeadline(time.Unix(1, 0)) })
		raw, _ := process.SyscallConn()      // fails only on a nil file
		_ = raw.Read(func(fd uintptr) bool { // fails only at the deadline
			for {
				n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
				if !errors.Is(err, unix.EINTR) {
					return n > 0
				}
			}
		})
		stop()
	}
}
