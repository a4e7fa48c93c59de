package bench

import "context"

// A reader is a goroutine that receives a worker's ping-pong messages, and hands each to the worker over a channel.
type reader struct {
	// messages is closed when the goroutine ends. One place is enough, since the peer waits for the worker's answer.
	messages chan []byte
	err      error // why the goroutine ended early; set before messages is closed
	cancel   context.CancelFunc

	// turns is nil unless the data is checked. Then the worker uses the buffer and the tag between iterations, so each
	// receive waits for a turn.
	turns chan struct{}
}

// startReader starts to receive count messages into w's buffer. w must be its rank's only worker, whose tag is always 0.
func startReader(ctx context.Context, w *worker, count int) *reader {
	ctx, cancel := context.WithCancel(ctx)
	r := &reader{messages: make(chan []byte, 1), cancel: cancel}
	if w.check {
		r.turns = make(chan struct{}, 1)
	}
	go func() {
		defer close(r.messages)
		r.err = r.receive(ctx, w, count)
	}()
	return r
}

func (r *reader) receive(ctx context.Context, w *worker, count int) error {
	for range count {
		if r.turns != nil {
			select {
			case <-r.turns:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if _, err := w.comm.Recv(ctx, w.peer, 0, w.recv[0]); err != nil {
			return err
		}
		r.messages <- w.recv[0]
	}
	return nil
}

// stop returns once the goroutine has ended.
func (r *reader) stop() {
	r.cancel()
	for range r.messages { //nolint:revive // it waits for the channel to be closed
	}
}

func (w *worker) readerPing(ctx context.Context, tag int) error {
	w.reader.giveTurn()
	if err := w.comm.Send(ctx, w.peer, tag, w.send[0]); err != nil {
		return err
	}
	return w.reader.await()
}

func (w *worker) readerPong(ctx context.Context, tag int) error {
	w.reader.giveTurn()
	if err := w.reader.await(); err != nil {
		return err
	}
	return w.comm.Send(ctx, w.peer, tag, w.send[0])
}

func (r *reader) giveTurn() {
	if r.turns != nil {
		r.turns <- struct{}{}
	}
}

// await takes the next message. It needs no context, because the goroutine ends with the one that it was started with.
func (r *reader) await() error {
	if _, open := <-r.messages; !open {
		return r.err
	}
	return nil
}
