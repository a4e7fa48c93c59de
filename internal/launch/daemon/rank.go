package daemon

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sort"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/launch/bind"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/proc"
)

// A rank is a process that the daemon started. It leads a process group, which holds whatever it
// starts in turn: the real program, if it is a wrapper.
type rank struct {
	number, program int
	pid             int
	socket          *net.UnixConn // stays open, so that it stays in the HangUpLog
	evictFault      *pmi.Fault    // why the daemon killed it, if it did
	exited          bool
	groupGone       bool // its id may have been reused
}

func (d *daemon) startNext() {
	r := &d.ranks[d.started]
	if err := d.start(r); err != nil {
		refusal := CannotRun(d.Programs[r.program].Name, err)
		refusal.Why = fmt.Sprintf("rank %d: %s", r.number, refusal.Why)
		d.launcher.Send(refusal)
		d.ending = true
		return
	}
	d.byPID[r.pid] = r
	d.started++
	d.childless = false
	d.launcher.Send(control.Started{Rank: r.number, PID: r.pid})
	go func() {
		aborted := d.server.Serve(r.number, pmi.AcceptExitPipe(r.socket, func(fd, pid int) {
			d.faults.holdExitPipe(r.number, fd)
			if pid != r.pid {
				d.launcher.Send(control.Wrapped{Rank: r.number, PID: pid})
			}
		}, func(socket *os.File) { go d.relay.hub.Serve(socket) }))
		if aborted && strings.HasPrefix(d.Store, pmi.TolerantStore) {
			// Keep the socket open, so that the rank waits for the launcher's signal. If it exited now, a peer's
			// accusation could reach the launcher before the abort, and the abort would be ignored.
			return
		}
		_, _ = r.socket.CloseRead(), r.socket.CloseWrite() // the rank may have hung up first
	}()
}

func (d *daemon) start(r *rank) error {
	socket, theirs, err := sys.SocketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	conn, err := net.FileConn(socket)
	socket.Close()
	if err != nil {
		return err
	}
	r.socket = conn.(*net.UnixConn)
	if err := sys.WithFD(r.socket, func(fd int) error { return d.faults.log.Watch(r.number, fd) }); err != nil {
		return err
	}
	stdout, err := d.output.open(r.number, control.Stdout)
	if err != nil {
		return err
	}
	defer stdout.Close()
	stderr, err := d.output.open(r.number, control.Stderr)
	if err != nil {
		return err
	}
	defer stderr.Close()
	// Unlike the original, the copy survives exec. Nothing else is started while it is open.
	pmiFD, err := sys.DupForChild(int(theirs.Fd()), lowestPMIFD(stdout, stderr))
	if errors.Is(err, syscall.EINVAL) { // the lowest number that would do is past the limit
		err = syscall.EMFILE
	}
	if err != nil {
		return err
	}
	defer sys.Close(pmiFD)
	proc.OfferPtracer(pmiFD) // the parent, since a spawned job has a daemon of its own

	program := d.Programs[r.program]
	cmd := &exec.Cmd{
		Path:   d.paths[r.program],
		Args:   append([]string{program.Name}, program.Args...),
		Dir:    program.Dir,
		Stdin:  d.input.empty,
		Stdout: stdout,
		Stderr: stderr,
	}
	// The signal kills a rank even if the launcher and the daemon are killed together.
	cmd.SysProcAttr = proc.WithParentDeathSignal(&syscall.SysProcAttr{Setpgid: true}, syscall.SIGKILL)
	cmd.Env = slices.Concat(cmd.Environ(), program.Env, pmi.Environ(pmiFD, r.number, d.Size, d.started, len(d.ranks)))
	if r.number == 0 && d.input.first != nil {
		cmd.Stdin = d.input.first
		defer d.input.first.Close()
	}
	d.reportBinding(stderr, r.number)
	if d.cpus != nil {
		if err := proc.BindThread(d.cpus[d.started]); err != nil {
			return err
		}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r.pid = cmd.Process.Pid
	return cmd.Process.Release() // reap collects it
}

// lowestPMIFD keeps the socket clear of the numbers that shell scripts use, and above a rank's connections to its
// peers. Linux closes a dead process's descriptors from the top down, so the HangUpLog records a death before any peer
// sees it.
func lowestPMIFD(stdout, stderr *os.File) int {
	// Between fork and exec, Go may overwrite the number after the highest that it was given.
	return max(min(sys.FileLimit()/2, 500), int(max(stdout.Fd(), stderr.Fd()))+2)
}

// reap collects the children that have ended: ranks, and orphans of theirs.
func (d *daemon) reap() {
	for {
		pid, status, err := proc.Reap()
		if pid <= 0 {
			d.childless = errors.Is(err, syscall.ECHILD)
			break
		}
		if r := d.byPID[pid]; r != nil {
			delete(d.byPID, pid)
			r.exited = true
			fault, failed := d.server.Exited(r.number, status)
			if r.evictFault != nil && status.Signal() == syscall.SIGKILL {
				fault = *r.evictFault
			}
			if failed {
				d.faults.report(fault)
			}
			d.faults.exited(r.number)
		}
	}
	for i := range d.ranks[:d.started] {
		if r := &d.ranks[i]; r.exited && !r.groupGone {
			r.groupGone = !proc.GroupExists(r.pid)
		}
	}
	if d.killed && !d.childless {
		proc.KillChildren()
	}
}

func (d *daemon) signalRanks(sig syscall.Signal) {
	for i := range d.started {
		d.ranks[i].signal(sig)
	}
}

func (r *rank) signal(sig syscall.Signal) {
	if !r.groupGone {
		proc.Kill(-r.pid, sig)
	}
}

// running returns a rank that was started here, or nil.
func (d *daemon) running(number int) *rank {
	if i, found := sort.Find(d.started, func(i int) int { return number - d.ranks[i].number }); found {
		return &d.ranks[i]
	}
	return nil
}

// reportBinding says how the next rank to start is bound, if the job asked for that.
func (d *daemon) reportBinding(stderr io.Writer, rank int) {
	if !d.Bind.Report {
		return
	}
	how := "not bound"
	if d.cpus != nil {
		how = "bound to CPUs " + bind.CPUList(d.cpus[d.started])
	}
	host, _ := os.Hostname() // the line is of use without it
	fmt.Fprintf(stderr, "volley: rank %d on %s is %s\n", rank, plain.Text(host), how)
}
