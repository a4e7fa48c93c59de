package registry

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
)

// maxBacklog is far more messages than can queue up for a peer that is reading.
const maxBacklog = 4 * maxWaits

var errBacklog = errors.New("the other end does not read")

// An outbox holds messages for a connection, so that no sender waits for it.
type outbox struct {
	filled chan struct{}
	ctx    context.Context // ends with the connection
	end    context.CancelCauseFunc

	mu    sync.Mutex
	queue []Message
}

func newOutbox() *outbox {
	o := &outbox{filled: make(chan struct{}, 1)}
	o.ctx, o.end = context.WithCancelCause(context.Background())
	return o
}

func (o *outbox) add(m Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) == maxBacklog {
		o.end(errBacklog)
	}
	if o.ctx.Err() == nil {
		o.queue = append(o.queue, m)
		signal(o.filled)
	}
}

func (o *outbox) take() (batch []Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	batch, o.queue = o.queue, nil
	return batch
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// run writes the outbox to conn, and passes incoming messages to handle. It closes conn, and returns the reason.
func (o *outbox) run(conn io.ReadWriteCloser, handle func(Message)) error {
	defer conn.Close()
	context.AfterFunc(o.ctx, func() { conn.Close() })
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { o.write(bufio.NewWriter(conn)) })
	for r := bufio.NewReader(conn); ; {
		m, err := readMessage(r)
		if err != nil {
			o.end(err)
			return context.Cause(o.ctx)
		}
		handle(m)
	}
}

// write ignores errors. The reader reports them, after it has read the peer's last messages.
func (o *outbox) write(w *bufio.Writer) {
	for {
		select {
		case <-o.filled:
		case <-o.ctx.Done():
			return
		}
		for _, m := range o.take() {
			_, _ = w.Write(m.appendTo(w.AvailableBuffer()))
		}
		_ = w.Flush()
	}
}

// A dialer makes the connection to a hub in another process.
type dialer func(context.Context) (io.ReadWriteCloser, error)

// A remote is an uplink that dials at its first request, and again at the next if that fails. Once it has had a connection it never
// redials, since its names end with that.
type remote struct {
	where  string
	dial   dialer
	answer func(Message)
	out    *outbox
	worker sync.WaitGroup

	mu    sync.Mutex
	begun bool
}

func newRemoteHub(where string, dial dialer) *Hub {
	return NewHub(func(answer func(Message)) Uplink {
		return &remote{where: where, dial: dial, answer: answer, out: newOutbox()}
	})
}

func (r *remote) Send(m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out.add(m)
	r.begin()
}

// begin needs mu, unless r is new.
func (r *remote) begin() {
	if !r.begun && r.out.ctx.Err() == nil {
		r.begun = true
		r.worker.Go(r.run)
	}
}

func (r *remote) run() {
	conn, err := r.dial(r.out.ctx)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.begun = false
		r.out.take()
		r.answer(Message{Kind: unreachable, Value: fmt.Sprintf("cannot reach %s: %v", r.where, err)})
		return
	}
	err = r.out.run(conn, r.answer)
	if errors.Is(err, io.EOF) {
		err = errors.New("it hung up")
	}
	r.answer(Message{Kind: lost, Value: fmt.Sprintf("lost %s: %v", r.where, err)})
}

func (r *remote) Close() error {
	r.mu.Lock()
	r.out.end(errors.New("this process has closed"))
	r.mu.Unlock()
	r.worker.Wait()
	return nil
}
