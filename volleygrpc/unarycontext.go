package volleygrpc

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/volley/volley/internal/core"

	"google.golang.org/grpc/metadata"
)

// A unaryContext is a unary handler's context, and its grpc.ServerTransportStream. It ends with its parent, or when the handler
// has returned. Many handlers never look at theirs, so it makes each of its parts when that is first needed.
type unaryContext struct {
	parent context.Context
	method *unaryMethod

	mu              sync.Mutex
	returned, ended bool // the handler has; its reply is complete
	parts           *contextParts
}

type contextParts struct {
	incoming metadata.MD
	response responseMetadata
	values   context.Context
	child    context.Context // of the parent
	cancel   context.CancelFunc
}

func newUnaryContext(parent context.Context, method *unaryMethod, incoming metadata.MD) *unaryContext {
	c := &unaryContext{parent: parent, method: method}
	if incoming != nil {
		c.parts = &contextParts{incoming: incoming}
	}
	return c
}

// needParts and needChild need the lock.
func (c *unaryContext) needParts() *contextParts {
	if c.parts == nil {
		c.parts = &contextParts{response: responseMetadata{ended: c.returned}}
	}
	return c.parts
}

func (c *unaryContext) needChild() context.Context {
	p := c.needParts()
	if p.child == nil {
		p.child, p.cancel = context.WithCancel(c.parent)
		if c.ended {
			p.cancel()
		}
	}
	return p.child
}

func (c *unaryContext) hasChild() bool { return c.parts != nil && c.parts.child != nil }

func (c *unaryContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }

func (c *unaryContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.needChild().Done()
}

func (c *unaryContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended || c.hasChild() {
		return c.needChild().Err()
	}
	return c.parent.Err()
}

// Value also asks the child, through which package context attaches a derived context without a goroutine.
func (c *unaryContext) Value(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.needParts()
	if p.values == nil {
		caller := &peer.Peer{Addr: c.parent.Value(core.CallerKey{}).(net.Addr)}
		p.values = withRPC(peer.NewContext(context.Background(), caller), c, p.incoming)
	}
	if value := p.values.Value(key); value != nil {
		return value
	}
	if p.child != nil {
		return p.child.Value(key)
	}
	return c.parent.Value(key)
}

// String keeps package fmt from reading the fields without the lock.
func (c *unaryContext) String() string { return "volleygrpc context of " + c.method.name }

func (c *unaryContext) Method() string { return c.method.name }

func (c *unaryContext) SetHeader(md metadata.MD) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.needParts().response.addHeader(md)
}

// SendHeader completes the header, which still leaves with the reply.
func (c *unaryContext) SendHeader(md metadata.MD) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.needParts().response.completeHeader(md)
}

func (c *unaryContext) SetTrailer(md metadata.MD) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.needParts().response.addTrailer(md)
}

// takeMetadata is called when the handler has returned. Nothing can be added later.
func (c *unaryContext) takeMetadata() (header, trailer metadata.MD) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.returned = true
	if c.parts == nil {
		return nil, nil
	}
	r := &c.parts.response
	r.ended = true
	if r.headerSent && r.header == nil {
		return emptyHeader, r.trailer
	}
	return r.header, r.trailer
}

func (c *unaryContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.hasChild() {
		c.parts.cancel()
	}
}
