package daemon

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/sys"
)

// An unfinished line is held back, so that lines stay whole, until one of these is reached.
const (
	holdIdle  = 100 * time.Millisecond // without a further byte: it is a prompt
	holdTotal = time.Second            // in all: it is a progress bar
	holdBytes = 1 << 20
)

const largestChunk = 64 << 10

// output relays what the ranks write to the launcher.
type output struct {
	flow  *control.Flow
	chunk int // the most that is read at once, unless a line is longer

	pipes    []*os.File
	relays   sync.WaitGroup
	finished chan struct{}
	draining atomic.Bool // an empty pipe counts as closed
}

// open returns a pipe for a rank to write to.
func (o *output) open(rank int, stream control.Stream) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o.pipes = append(o.pipes, r)
	o.relays.Go(func() {
		defer r.Close()
		o.relay(r, func(text []byte) {
			o.flow.Send(control.Data{Stream: stream, Rank: rank, Bytes: slices.Clone(text)})
		})
	})
	return w, nil
}

// done returns a channel that is closed once all output is written. With drain, a pipe that
// something outside the job still holds is not waited for. No open may follow.
func (o *output) done(drain bool) <-chan struct{} {
	if o.finished == nil {
		o.finished = make(chan struct{})
		go func() {
			o.relays.Wait()
			close(o.finished)
		}()
	}
	if drain && !o.draining.Swap(true) {
		for _, pipe := range o.pipes {
			_ = pipe.SetReadDeadline(time.Now()) // it may be closed already
		}
	}
	return o.finished
}

// relay passes on a pipe's bytes, in whole lines where it can.
func (o *output) relay(pipe *os.File, write func([]byte)) {
	held := make([]byte, 0, 1024)
	var deadline, heldSince time.Time
	for {
		n, err := o.read(pipe, held[len(held):cap(held)], deadline)
		fresh := len(held)
		held = held[:fresh+n]
		ready := 0
		if last := bytes.LastIndexByte(held[fresh:], '\n'); last >= 0 {
			ready = fresh + last + 1
		} else if n == 0 || len(held) >= holdBytes {
			ready = len(held)
		}
		if len(held) == cap(held) && (ready == 0 || cap(held) < o.chunk) {
			held = slices.Grow(held, len(held))
		}
		if ready > 0 {
			write(held[:ready])
			held = slices.Delete(held, 0, ready)
		}
		if err != nil {
			return
		}
		now := time.Now()
		if fresh == 0 || ready > 0 {
			heldSince = now
		}
		deadline = time.Time{}
		if len(held) > 0 {
			deadline = now.Add(min(holdIdle, holdTotal-now.Sub(heldSince)))
		}
	}
}

// read returns no bytes and no error if the pipe is empty at the deadline.
func (o *output) read(pipe *os.File, buf []byte, deadline time.Time) (n int, err error) {
	_ = pipe.SetReadDeadline(deadline) // an open pipe always takes one
	draining := o.draining.Load()      // after the line above, which may have undone done's deadline
	if !draining {
		n, err = pipe.Read(buf)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	// Read does not try once its deadline has passed. The daemon may merely have run late, so read directly.
	err = sys.WithFD(pipe, func(fd int) (err error) {
		n, err = sys.Read(fd, buf)
		return err
	})
	switch {
	case n > 0:
		return n, nil
	case errors.Is(err, syscall.EAGAIN) && !draining:
		return 0, nil
	}
	return 0, io.EOF
}
