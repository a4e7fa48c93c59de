package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"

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
		return cmp.Or(err, withdraw(ctx, reply))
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
		return cmp.Or(ctx.Err(), withdraw(ctx, request))
	}
}

// withdraw cancels a request and collects it. It returns an error only if the request had failed by itself.
func withdraw(ctx context.Context, request volley.Request) error {
	request.Cancel()
	if _, err := request.Wait(context.WithoutCancel(ctx)); !errors.Is(err, volley.ErrCanceled) {
		return err
	}
	return nil
}

// inNewGoroutine returns a step that starts a goroutine for inner, and waits for it.
func inNewGoroutine(inner step) step {
	result := make(chan error, 1)
	return func(w *worker, ctx context.Context, tag int) error {
		go func() { result <- inner(w, ctx, tag) }()
		return <-result
	}
}

// besideListener calls run while another goroutine is in a Recv that nothing matches.
func besideListener(ctx context.Context, c *volley.Comm, run func() error) error {
	listening, stop := context.WithCancel(ctx)
	started, result := make(chan struct{}), make(chan error, 1)
	go func() {
		close(started)
		_, err := c.Recv(listening, volley.AnySource, unusedTag, nil)
		result <- err
	}()
	<-started
	err := run()
	stop()
	if ended := <-result; err == nil && ended != nil && !errors.Is(ended, listening.Err()) {
		return fmt.Errorf("the listener's receive failed: %w", ended)
	}
	return err
}

// besidePending calls run while an Irecv that nothing matches is posted.
func besidePending(ctx context.Context, c *volley.Comm, run func() error) error {
	request := c.Irecv(volley.AnySource, unusedTag, nil)
	err := run()
	if ended := withdraw(ctx, request); err == nil && ended != nil {
		return fmt.Errorf("the pending receive failed: %w", ended)
	}
	return err
}
