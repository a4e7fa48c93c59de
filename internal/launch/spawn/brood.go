package spawn

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys/proc"
)

const (
	grace  = 3 * time.Second        // from asking a failed job's ranks to end until killing them
	settle = 500 * time.Millisecond // for the exit status of a rank that has hung up
)

// A brood is a job of this process's children, to which it is the launcher.
type brood struct {
	firstLoss
	*pmi.Exchange
	tolerant bool
	programs []int // each rank's command
	server   *pmi.Server
	children []*child
	group    int
	workers  sync.WaitGroup
	gone     chan struct{} // closed when nothing is left

	mu      sync.Mutex // comes after the server's lock
	tether  tether
	records []string // keys and values, for the next barrier's end
	reaped  int
	formed  bool
	ending  bool
	timer   *time.Timer // for the next step in ending
}

type child struct {
	cmd    *exec.Cmd
	socket *os.File
	reaped bool
	missed bool // others wait for it in Init
}

func newBrood(r Request) *brood {
	b := &brood{firstLoss: newFirstLoss(), tolerant: r.FT, gone: make(chan struct{})}
	share := pmi.Share{Store: pmi.ParentStore + rand.Text(), Programs: map[int]int{}}
	for program, c := range r.Commands {
		b.programs = append(b.programs, slices.Repeat([]int{program}, c.N)...)
	}
	maps.Insert(share.Programs, slices.All(b.programs))
	share.Size = len(b.programs)
	b.Exchange = pmi.NewExchange(make([]int, share.Size), b.report)
	b.server = share.NewServer(b, b.report)
	return b
}

// supervise serves and reaps the children that were started. They may outlive the caller's Process, so
// its goroutines shed the caller's profiler labels.
func (b *brood) supervise() {
	go func() {
		pprof.SetGoroutineLabels(context.Background())
		for rank, c := range b.children {
			b.workers.Go(func() {
				b.server.Serve(rank, c.socket)
				c.socket.Close()
			})
			b.workers.Go(func() { b.reap(rank, c) })
		}
		b.workers.Wait()
		b.mu.Lock()
		b.schedule(0, nil)
		b.tether.close()
		b.mu.Unlock()
		close(b.gone)
	}()
}

// Enter gives every rank all the records before it lets any go on, so that none needs this process later.
func (b *brood) Enter(rank int, puts map[string]string) (complete bool) {
	complete = b.Exchange.Enter(rank, puts)
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, value := range puts {
		b.records = append(b.records, key, value)
	}
	if complete {
		note := pmi.Note{Verb: pmi.VerbRecords, Words: b.records}
		b.records, b.formed = nil, true
		b.workers.Go(func() {
			for rank := range b.children {
				b.server.Tell(rank, note)
			}
			b.server.Release()
		})
	}
	return false
}

func (b *brood) reap(rank int, c *child) {
	_ = c.cmd.Wait()              // the status tells
	var status syscall.WaitStatus // stays 0 if this program reaps its children by itself
	if c.cmd.ProcessState != nil {
		status, _ = c.cmd.ProcessState.Sys().(syscall.WaitStatus)
	}
	fault, failed := b.server.Exited(rank, status)
	c.socket.Close() // what it started may hold the other end
	b.mu.Lock()
	defer b.mu.Unlock()
	c.reaped = true
	b.reaped++
	if c.missed || failed && !b.tolerant {
		b.fail(fault)
	}
	b.lose(b.describe(fault))
}

// report takes an abort, or news that the job cannot form.
func (b *brood) report(fault pmi.Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if fault.Rank >= len(b.children) {
		return
	}
	if c := b.children[fault.Rank]; !fault.Absent || c.reaped {
		b.fail(fault)
	} else if !c.missed && !b.ending {
		c.missed = true
		b.schedule(settle, func() { b.fail(fault) })
	}
}

func (b *brood) describe(fault pmi.Fault) error {
	cmd := b.children[fault.Rank].cmd
	return fmt.Errorf("spawned rank %d (%q, pid %d) %s", fault.Rank, cmd.Args[0], cmd.Process.Pid, fault.What)
}

// fail ends the job. Until that has formed, it is for the caller to say why.
func (b *brood) fail(fault pmi.Fault) {
	if b.ending {
		return
	}
	b.ending = true
	b.lose(b.describe(fault))
	b.signal(syscall.SIGTERM)
	b.schedule(grace, func() { b.signal(syscall.SIGKILL) })
	if b.formed {
		fmt.Fprintln(os.Stderr, "volley:", b.describe(fault))
	}
}

// schedule has step, if it is not nil, run under the lock in place of any earlier one.
func (b *brood) schedule(delay time.Duration, step func()) {
	if b.timer != nil {
		b.timer.Stop()
	}
	if step != nil {
		b.timer = time.AfterFunc(delay, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			step()
		})
	}
}

func (b *brood) signal(sig syscall.Signal) {
	if b.reaped < len(b.children) { // after that the number may be anybody's
		proc.Kill(-b.group, sig)
	}
	for _, c := range b.children {
		if sig == syscall.SIGKILL { // also for one that has left the group
			_ = c.cmd.Process.Kill()
		}
	}
}

func (b *brood) Kill() {
	b.mu.Lock()
	b.ending = true
	b.signal(syscall.SIGKILL)
	b.mu.Unlock()
	<-b.gone
}

func (b *brood) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tether.untie()
}
