//go:build amd64 || arm64

package trace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// A Tracer counts until Stop. It must be closed.
type Tracer struct {
	objects   bpfObjects
	hooks     []link.Link
	launching bool
	began     time.Time
	processes []*os.File // a pidfd for each process attached to
}

// ForJob traces this process's future grandchildren, which is what the ranks of launch.Run are.
func ForJob() (*Tracer, error) {
	t := &Tracer{launching: true}
	if err := t.start(nil); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Tracer) programs() []*ebpf.Program {
	o := &t.objects
	// OnSocketEnd is attached first, so that no socket is tracked whose end could be missed.
	return []*ebpf.Program{o.OnSocketEnd, o.OnRetransmit, o.OnSyscall, o.OnSwitch, o.OnWakeup, o.OnFirstWakeup, o.OnExit, o.OnExec, o.OnFork}
}

// start loads the programs and attaches them. sizes overrides the sizes of some maps.
func (t *Tracer) start(sizes map[string]uint32) error {
	if err := load(&t.objects, t.launching, sizes); err != nil {
		return err
	}
	if _, err := t.objects.FindTracer.Run(&ebpf.RunOptions{}); err != nil {
		return fmt.Errorf("cannot find this process's pid namespace: %w", err)
	}
	for _, program := range t.programs() {
		hook, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			return fmt.Errorf("cannot attach %v: %w", program, err)
		}
		t.hooks = append(t.hooks, hook)
	}
	t.began = time.Now()
	return nil
}

// Stop ends the counting, and reports on targets.
func (t *Tracer) Stop(targets []Target) (Report, error) {
	elapsed := time.Since(t.began)
	t.unhook()
	if _, err := iterate(t.objects.SettleThreads); err != nil {
		return Report{}, err
	}
	counts, err := readSnapshot(&t.objects)
	if err != nil {
		return Report{}, fmt.Errorf("cannot read the counts: %w", err)
	}
	report := counts.report(targets, t.launching)
	gaps, err := t.gaps()
	report.Elapsed, report.Gaps = elapsed, append(report.Gaps, gaps...)
	return report, err
}

// gaps says what the programs could not count.
func (t *Tracer) gaps() (gaps []string, err error) {
	var lost bpfLosses
	if err := t.objects.Lost.Get(&lost); err != nil {
		return nil, err
	}
	var skipped uint64
	for _, program := range t.programs() {
		stats, err := program.Stats()
		if err != nil {
			return nil, err
		}
		skipped += stats.RecursionMisses
	}
	for _, loss := range []struct {
		count uint64
		what  string
	}{
		{lost.Accounts, "the table of processes was full, so %d are counted with their parents, or not at all"},
		{lost.Threads, "the kernel had no memory for %d threads, which are not counted"},
		{lost.Delays, "the table of rivals was full, so %d delays have no cause"},
		{lost.Calls, "the table of system calls was full, so %d are not counted"},
		{lost.Sockets, "the table of sockets was full, so the retransmits of %d sends are not counted"},
		{skipped, "the kernel skipped %d events on this host, each of which interrupted another"},
	} {
		if loss.count > 0 {
			gaps = append(gaps, fmt.Sprintf(loss.what, loss.count))
		}
	}
	return gaps, nil
}

// unhook closes the hooks concurrently, since the kernel may wait for every CPU on each close.
func (t *Tracer) unhook() {
	var closing sync.WaitGroup
	for _, hook := range t.hooks {
		closing.Go(func() { _ = hook.Close() })
	}
	closing.Wait()
	t.hooks = nil
}

// Close takes the programs out of the kernel.
func (t *Tracer) Close() {
	t.unhook()
	_ = t.objects.Close()
	for _, process := range t.processes {
		process.Close()
	}
}

// iterate runs an iterator, and returns how many bytes it wrote.
func iterate(program *ebpf.Program) (written int64, err error) {
	iterator, err := link.AttachIter(link.IterOptions{Program: program})
	if err != nil {
		return 0, fmt.Errorf("cannot attach %v: %w", program, err)
	}
	output, err := iterator.Open()
	if err == nil {
		written, err = io.Copy(io.Discard, output)
		err = errors.Join(err, output.Close())
	}
	return written, errors.Join(err, iterator.Close())
}
