package bench

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/internal/pattern"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/service"
)

// echoMethod answers with the request. The two ends may be different releases, so it must not change.
const echoMethod = "volley.bench.echo"

func newEchoServer(p *volley.Process, options ...service.Option) *service.Server {
	server := service.NewServer(p, options...)
	server.Handle(echoMethod, func(_ context.Context, request, reply []byte) ([]byte, error) {
		return append(reply, request...), nil
	})
	return server
}

// dialEcho returns a client whose server has answered one call.
func dialEcho(ctx context.Context, j *job, address string, timeout time.Duration, options ...service.Option) (*service.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, err := service.Dial(ctx, j.process, address, options...)
	if err != nil {
		return nil, err
	}
	if _, err := client.Call(ctx, echoMethod, nil, nil); err != nil {
		_ = client.Close() // it cannot fail
		return nil, wrongServer(j.name, err)
	}
	return client, nil
}

// wrongServer explains the failure of a benchmark's first call. err may hold a server's words.
func wrongServer(benchmark string, err error) error {
	return fmt.Errorf("the server does not answer as `volley bench %s --listen` does: %.300s", benchmark, plain.Text(err.Error()))
}

// stampSize is how many bytes of a request always differ from one call to the next.
const stampSize = 8

// An echoCaller is a load.Caller whose requests differ by caller and by call, so a stale or misrouted reply is found.
type echoCaller struct {
	client         *service.Client
	id, calls      int
	request, reply []byte
	changing       []byte // the start of request, or all of it
}

func newEchoCaller(client *service.Client, id, size int, changeAll bool) *echoCaller {
	e := &echoCaller{client: client, id: id, request: make([]byte, size), reply: make([]byte, size)}
	pattern.Of(id, size, 0).Fill(e.request)
	e.changing = e.request[:min(size, stampSize)]
	if changeAll {
		e.changing = e.request
	}
	return e
}

func (e *echoCaller) Prepare() {
	e.calls++
	pattern.Of(e.id, len(e.request), e.calls).Fill(e.changing)
}

func (e *echoCaller) Call(ctx context.Context) (err error) {
	e.reply, err = e.client.Call(ctx, echoMethod, e.request, e.reply[:0])
	return err
}

func (e *echoCaller) Check() error {
	if bytes.Equal(e.reply, e.request) {
		return nil
	}
	if len(e.reply) != len(e.request) {
		return fmt.Errorf("caller %d got a reply of %d bytes to a request of %d", e.id, len(e.reply), len(e.request))
	}
	offset := 0
	for e.reply[offset] == e.request[offset] {
		offset++
	}
	return fmt.Errorf("caller %d got a wrong reply: size %d, byte %d", e.id, len(e.request), offset)
}
