package process_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

// A worker is a rank that executes commands, one a line, and makes no call between them. Its messages
// to each peer are numbered, and their bytes follow from the number.
type worker struct {
	process            *volley.Process
	world              *volley.Comm
	modex              *recordingModex
	sent, received     map[int]int // by peer
	pending            []func(context.Context) error
	latest             []byte // the buffer of the last receive
	answer             any    // to the current command
	releaseDescriptors func()
}

// runWorker takes its commands from its arguments, and then stops at the first that fails. Without
// arguments it reads standard input, and replies to each.
func runWorker(args []string) error {
	p := &worker{sent: map[int]int{}, received: map[int]int{}}
	var input io.Reader = os.Stdin
	if len(args) > 0 {
		input = strings.NewReader(strings.Join(args, "\n"))
	}
	for commands := bufio.NewScanner(input); commands.Scan(); {
		p.answer = ""
		err := p.execute(commands.Text())
		if err != nil && len(args) > 0 {
			return err
		}
		if err != nil {
			p.answer = err
		}
		fmt.Printf("%t %q\n", err == nil, fmt.Sprint(p.answer))
	}
	if p.process == nil {
		return nil
	}
	return p.process.Close()
}

func (p *worker) execute(command string) (err error) {
	verb, text, _ := strings.Cut(command, " ")
	var n [3]int
	for i, word := range strings.Fields(text) {
		if i < len(n) {
			n[i], _ = strconv.Atoi(word) // some commands take text
		}
	}
	peer, size, count := n[0], n[1], max(n[2], 1)
	switch verb {
	case "init":
		err = p.init()
	case "close":
		err, p.process = p.process.Close(), nil
	case "shutdown":
		ctx, cancel := context.WithTimeout(forever, time.Duration(n[0])*time.Millisecond)
		defer cancel()
		err, p.process = p.process.Shutdown(ctx), nil
	case "host", "transports":
		var about volley.Peer
		about, err = p.world.Peer(peer)
		p.answer = map[string]string{"host": about.Host, "transports": strings.Join(about.Transports, ",")}[verb]
	case "send":
		err = repeat(count, func() error { return p.world.Send(forever, peer, 0, p.next(peer, size)) })
	case "recv":
		err = repeat(count, func() error { return p.irecv(peer, size)(forever) })
	case "isend":
		for range count {
			p.pending = append(p.pending, p.isend(peer, size))
		}
	case "irecv":
		p.pending = append(p.pending, p.irecv(peer, size))
	case "wait":
		err = p.wait(forever)
	case "wait-briefly":
		ctx, cancel := context.WithTimeout(forever, 50*time.Millisecond)
		defer cancel()
		err = p.wait(ctx)
	case "send-until-deadline":
		p.sendUntilDeadline(peer, size)
	case "fill":
		err = p.fill(peer, size)
	case "swap":
		err = p.swap(size, peer)
	case "swap-with-all":
		err = p.swapWithAll(n[0])
	case "ping", "pong":
		err = p.pingPong(verb == "ping", peer, time.Duration(n[1]), count)
	case "stream":
		err = repeat(-1, func() error { return p.world.Send(forever, peer, 0, p.next(peer, size)) })
	case "drain":
		err = repeat(-1, func() error { return p.irecv(peer, size)(forever) })
	case "signal-on-arrival":
		err = p.signalOnArrival(n[0], syscall.Signal(n[1]))
	default:
		err = p.executeSpecial(verb, text, n)
	}
	return err
}

// repeat calls f until it fails, or count times.
func repeat(count int, f func() error) (err error) {
	for ; count != 0 && err == nil; count-- {
		err = f()
	}
	return err
}

func (p *worker) next(peer, size int) []byte {
	p.sent[peer]++
	return testenv.Periodic(p.sent[peer], size)
}

func (p *worker) isend(peer, size int) (wait func(context.Context) error) {
	r := p.world.Isend(peer, 0, p.next(peer, size))
	return func(ctx context.Context) error {
		_, err := r.Wait(ctx)
		return err
	}
}

func (p *worker) irecv(peer, size int) (wait func(context.Context) error) {
	p.received[peer]++
	n, buf := p.received[peer], make([]byte, size)
	p.latest = buf
	r := p.world.Irecv(peer, 0, buf)
	return func(ctx context.Context) error {
		status, err := r.Wait(ctx)
		if err == nil && (status != volley.Status{Source: peer, Len: size} || !bytes.Equal(buf, testenv.Periodic(n, size))) {
			return fmt.Errorf("message %d (%+v) is damaged", n, status)
		}
		return err
	}
}

// sendUntilDeadline starts a Send, which wait collects, and returns once its deadline has passed.
func (p *worker) sendUntilDeadline(peer, size int) {
	buf, result := testenv.Periodic(-1, size), make(chan error, 1)
	ctx, cancel := context.WithTimeout(forever, 50*time.Millisecond)
	defer cancel()
	go func() { result <- p.world.Send(ctx, peer, 0, buf) }()
	p.pending = append(p.pending, func(context.Context) error { return <-result })
	<-ctx.Done()
}

// wait collects what isend and irecv have started, up to the first error.
func (p *worker) wait(ctx context.Context) (err error) {
	for len(p.pending) > 0 && err == nil {
		err = p.pending[0](ctx)
		if !errors.Is(err, volley.ErrPending) {
			p.pending = p.pending[1:]
		}
	}
	return err
}

// fill answers with how many messages TrySend took before it said no.
func (p *worker) fill(peer, size int) error {
	for taken := 0; ; taken++ {
		if sent, err := p.world.TrySend(peer, 0, p.next(peer, size)); !sent {
			p.sent[peer]--
			p.answer = taken
			return err
		}
	}
}

func (p *worker) swap(size int, peers ...int) error {
	for _, peer := range peers {
		p.pending = append(p.pending, p.isend(peer, size), p.irecv(peer, size))
	}
	return p.wait(forever)
}

func (p *worker) swapWithAll(size int) error {
	peers := make([]int, p.world.Size())
	for rank := range peers {
		peers[rank] = rank
	}
	return p.swap(size, peers...)
}

// pingPong pauses for up to gap before each message, so that it finds the peer at every stage of
// going to sleep.
func (p *worker) pingPong(first bool, peer int, gap time.Duration, count int) error {
	halves := [2]func() error{func() error { return p.irecv(peer, 8)(forever) }, func() error {
		pause := gap/2 + rand.N(gap/2+1)
		until := time.Now().Add(pause)
		time.Sleep(pause - 2*time.Millisecond) // it is too coarse for the rest
		for time.Now().Before(until) {
			continue
		}
		return p.world.Send(forever, peer, 0, p.next(peer, 8))
	}}
	if first {
		halves[0], halves[1] = halves[1], halves[0]
	}
	return repeat(count, func() error {
		if err := halves[0](); err != nil {
			return err
		}
		return halves[1]()
	})
}

// signalOnArrival waits for the first bytes of the last receive, which is then in mid-transfer.
func (p *worker) signalOnArrival(pid int, signal syscall.Signal) error {
	for !begun(p.latest) {
		runtime.Gosched()
	}
	return syscall.Kill(pid, signal)
}

// begun looks into a buffer that belongs to the library.
//
//go:norace
//go:noinline
func begun(buf []byte) bool { return buf[0]|buf[1]|buf[2]|buf[3] != 0 }
