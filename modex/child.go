package modex

import (
	"context"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys/proc"
)

// childModex is the modex of a rank with a parentClient.
type childModex struct {
	*pmiModex
	*noteRelay
}

// parentClient is the connection of a spawned rank whose launcher is the process that spawned it. That process may exit
// at any time after the barrier, so it sends all the records first.
type parentClient struct {
	*pmi.Client
	relay *noteRelay

	mu      sync.Mutex
	records map[string]string // nil until they have come
}

func (c *parentClient) handleNote(note pmi.Note) {
	if note.Verb != pmi.VerbRecords {
		c.relay.handleNote(note)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records = map[string]string{}
	for i := 1; i < len(note.Words); i += 2 {
		c.records[note.Words[i-1]] = note.Words[i]
	}
}

func (c *parentClient) Barrier(ctx context.Context) error {
	err := c.Client.Barrier(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.records != nil {
		return nil
	}
	return err
}

func (c *parentClient) Get(ctx context.Context, key string) (value string, found bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, found = c.records[key]
	return value, found, ctx.Err()
}

// Abort also ends the other ranks, which share its process group, since the parent may have exited.
func (c *parentClient) Abort(status int) {
	signal.Ignore(syscall.SIGTERM)
	c.Client.Abort(status)
	proc.Kill(0, syscall.SIGTERM)
}

// SetFailureTimeout does nothing: a parent that is stopped reads of the Close when it wakes.
func (c *parentClient) SetFailureTimeout(time.Duration) {}

func (c *parentClient) Close() error {
	_ = c.Client.Close() // a parent that has gone need not know
	return nil
}
