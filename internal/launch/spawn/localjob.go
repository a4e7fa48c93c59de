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

	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys/proc"
)

const (
	grace      = 3 * time.Second        // from asking a failed job's ranks to end until killing them
	statusWait = 500 * time.Millisecond // for the exit status of a rank that has hung up
)

// A localJob is a job of this process's children. This process is its launcher.
type localJob struct {
	firstLoss
	*pmi.Exchange
	tolerant bool
	programs []int // each rank's command
	server   *pmi.Server
	children []*child
	group    int
	workers  sync.WaitGroup
	gone     chan struct{} // closed when nothing is left

	mu       sync.Mutex // taken after the server's lock
	killPipe killPipe
	relay    *pmi.Relay
	records  []string // keys and values, for the next barrier's end
	reaped   int
	formed   bool
	ending   bool
	timer    *time.Timer // for the next step in ending
}

type child struct {
	cmd    *exec.Cmd
	socket *os.File
	served chan struct{} // closed when all that it sent has been read
	reaped bool
	missed bool // others wait for it in Init
}

func newLocalJob(r Request) *localJob {
	j := &localJob{firstLoss: newFirstLoss(), tolerant: r.FT, gone: make(chan struct{})}
	share := pmi.Share{Store: pmi.ParentStore + rand.Text(), Programs: map[int]int{}}
	for program, c := range r.Commands {
		j.programs = append(j.programs, slices.Repeat([]int{program}, c.N)...)
	}
	maps.Insert(share.Programs, slices.All(j.programs))
	share.Size = len(j.programs)
	j.Exchange = pmi.NewExchange(make([]int, share.Size), j.report)
	j.server = share.NewServer(j, j.report)
	j.relay = pmi.NewRelay(j.server.Post)
	return j
}

// supervise serves and reaps the children that were started. They may outlive the caller's Process, so its goroutines
// drop the caller's profiler labels.
func (j *localJob) supervise() {
	go func() {
		pprof.SetGoroutineLabels(context.Background())
		for rank, c := range j.children {
			j.workers.Go(func() {
				j.server.Serve(rank, c.socket)
				c.socket.Close()
				close(c.served)
			})
			j.workers.Go(func() { j.reap(rank, c) })
		}
		j.workers.Wait()
		j.mu.Lock()
		j.schedule(0, nil)
		j.killPipe.close()
		j.mu.Unlock()
		close(j.gone)
	}()
}

// Enter gives every rank all the records before it lets any go on, so that none needs this process later.
func (j *localJob) Enter(rank int, puts map[string]string) (complete bool) {
	complete = j.Exchange.Enter(rank, puts)
	j.mu.Lock()
	defer j.mu.Unlock()
	for key, value := range puts {
		j.records = append(j.records, key, value)
	}
	if complete {
		note := pmi.Note{Verb: pmi.VerbRecords, Words: j.records}
		j.records, j.formed = nil, true
		j.workers.Go(func() {
			for rank := range j.children {
				j.server.Tell(rank, note)
			}
			j.server.Release()
		})
	}
	return false
}

// HandleNote implements [pmi.Listener].
func (j *localJob) HandleNote(rank int, note pmi.Note) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.relay.HandleNote(rank, note)
}

// Closed implements [pmi.Listener].
func (j *localJob) Closed(rank int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.relay.Leave(rank, pmi.VerbClosed)
}

func (j *localJob) reap(rank int, c *child) {
	_ = c.cmd.Wait()              // the status tells
	var status syscall.WaitStatus // stays 0 if this program reaps its children by itself
	if c.cmd.ProcessState != nil {
		status, _ = c.cmd.ProcessState.Sys().(syscall.WaitStatus)
	}
	if status == 0 { // if this process was stopped, the rank's Close may still be unread
		select {
		case <-c.served:
		case <-time.After(statusWait): // what it started holds the socket
		}
	}
	fault, failed := j.server.Exited(rank, status)
	c.socket.Close() // what it started may hold the other end
	j.mu.Lock()
	defer j.mu.Unlock()
	c.reaped = true
	j.reaped++
	j.relay.Leave(rank, pmi.VerbFailed) // unless it has closed
	if c.missed || failed && !j.tolerant {
		j.fail(fault)
	}
	j.lose(j.describe(fault))
}

// report takes an abort, or news that the job cannot form.
func (j *localJob) report(fault pmi.Fault) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if fault.Rank >= len(j.children) {
		return
	}
	if c := j.children[fault.Rank]; !fault.Absent || c.reaped {
		j.fail(fault)
	} else if !c.missed && !j.ending {
		c.missed = true
		j.schedule(statusWait, func() { j.fail(fault) })
	}
}

func (j *localJob) describe(fault pmi.Fault) error {
	cmd := j.children[fault.Rank].cmd
	return fmt.Errorf("spawned rank %d (%q, pid %d) %s", fault.Rank, cmd.Args[0], cmd.Process.Pid, fault.What)
}

// fail ends the job. It prints the reason only if the job has formed, since until then the caller reports it.
func (j *localJob) fail(fault pmi.Fault) {
	if j.ending {
		return
	}
	j.ending = true
	j.signal(syscall.SIGTERM)
	j.schedule(grace, func() { j.signal(syscall.SIGKILL) })
	if j.formed {
		fmt.Fprintln(os.Stderr, "volley:", plain.Lines(j.describe(fault).Error()))
	}
	j.lose(j.describe(fault)) // last, since the parent may exit as soon as it hears
}

// schedule cancels any earlier step. It runs step under the lock after a delay, unless that is nil.
func (j *localJob) schedule(delay time.Duration, step func()) {
	if j.timer != nil {
		j.timer.Stop()
	}
	if step != nil {
		j.timer = time.AfterFunc(delay, func() {
			j.mu.Lock()
			defer j.mu.Unlock()
			step()
		})
	}
}

func (j *localJob) signal(sig syscall.Signal) {
	if j.reaped < len(j.children) { // after that the group's id may be reused
		proc.Kill(-j.group, sig)
	}
	for _, c := range j.children {
		if sig == syscall.SIGKILL { // also for one that has left the group
			_ = c.cmd.Process.Kill()
		}
	}
}

func (j *localJob) Kill() {
	j.mu.Lock()
	j.ending = true
	j.signal(syscall.SIGKILL)
	j.mu.Unlock()
	<-j.gone
}

func (j *localJob) Release() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.killPipe.disarm()
}
