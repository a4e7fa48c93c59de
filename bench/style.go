package bench

import (
	"context"
	"runtime"
	"sync"

	"github.com/volley/volley"
)

// A style is a way in which a Go program might write the ping-pong. Both ranks use the same one.
type style string

const (
	plainStyle     style = "plain"
	selectStyle    style = "select"
	readerStyle    style = "reader"
	goroutineStyle style = "goroutine"
	listenerStyle  style = "listener"
	pendingStyle   style = "pending"
	lockedStyle    style = "locked"
)

var styles = []style{plainStyle, selectStyle, readerStyle, goroutineStyle, listenerStyle, pendingStyle, lockedStyle}

// unusedTag is the tag of no message.
const unusedTag = collectTag - 1

// isPlain is also true of the zero style, which the benchmarks without the flag have.
func (s style) isPlain() bool { return s == "" || s == plainStyle }

// suitsSocket reports whether the style leaves the receives alone, and so means the same over a socket.
func (s style) suitsSocket() bool { return s.isPlain() || s == goroutineStyle || s == lockedStyle }

// around calls run, which must do w's iterations r on the calling goroutine, with w in this style. Whatever run
// returns, w is plain again afterwards, and the style's goroutines and requests have ended.
func (s style) around(ctx context.Context, w *worker, r rounds, run func() error) error {
	plain := w.step
	defer func() { w.step = plain }()
	switch s {
	case selectStyle:
		w.step = (*worker).selectPong
		if w.leads() {
			w.step = (*worker).selectPing
		}
	case readerStyle:
		w.reader = startReader(ctx, w, r.warmup+r.timed)
		defer w.reader.stop()
		w.step = (*worker).readerPong
		if w.leads() {
			w.step = (*worker).readerPing
		}
	case goroutineStyle:
		w.step = inNewGoroutine(plain)
	case listenerStyle:
		return besideListener(ctx, w.comm, run)
	case pendingStyle:
		return besidePending(ctx, w.comm, run)
	case lockedStyle:
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	return run()
}

func (w *worker) selectPing(ctx context.Context, tag int) error {
	reply := w.comm.Irecv(w.peer, tag, w.recv[0])
	if err := w.comm.Send(ctx, w.peer, tag, w.send[0]); err != nil {
		withdraw(ctx, reply)
		return err
	}
	return selectOn(ctx, reply)
}

func (w *worker) selectPong(ctx context.Context, tag int) error {
	if err := selectOn(ctx, w.comm.Irecv(w.peer, tag, w.recv[0])); err != nil {
		return err
	}
	return w.comm.Send(ctx, w.peer, tag, w.send[0])
}

// selectOn waits for a request in a select, and collects it even if ctx ends first.
func selectOn(ctx context.Context, request volley.Request) error {
	select {
	case <-request.Done():
		_, err := request.Wait(ctx)
		return err
	case <-ctx.Done():
		withdraw(ctx, request)
		return ctx.Err()
	}
}

// withdraw cancels a request and collects it.
func withdraw(ctx context.Context, request volley.Request) {
	request.Cancel()
	_, _ = request.Wait(context.WithoutCancel(ctx))
}

// inNewGoroutine returns a step that starts a goroutine for inner, and waits for it.
func inNewGoroutine(inner step) step {
	result := make(chan error, 1)
	return func(w *worker, ctx context.Context, tag int) error {
		go func() { result <- inner(w, ctx, tag) }()
		return <-result
	}
}

// besideListener calls run while another goroutine is in a Recv that nothing matches. How that ends is of no account: the
// peer may leave as soon as it is done, and run reports any failure before then.
func besideListener(ctx context.Context, c *volley.Comm, run func() error) error {
	listening, stop := context.WithCancel(ctx)
	var listener sync.WaitGroup
	defer listener.Wait()
	defer stop()
	started := make(chan struct{})
	listener.Go(func() {
		close(started)
		_, _ = c.Recv(listening, volley.AnySource, unusedTag, nil)
	})
	<-started
	return run()
}

// besidePending is besideListener with a posted Irecv.
func besidePending(ctx context.Context, c *volley.Comm, run func() error) error {
	defer withdraw(ctx, c.Irecv(volley.AnySource, unusedTag, nil))
	return run()
}
