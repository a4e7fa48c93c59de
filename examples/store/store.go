package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/volley/volley"
)

// A request is the call's number, an operation, the key, a zero byte and the value. A reply is the same
// number and the value. Both have the client's tag, so matching takes each reply to its own goroutine,
// with no table of calls and no dispatcher.
const (
	numberSize = 8
	maxMessage = 1024

	getOp, putOp = 'g', 'p'
)

type store struct{ requests, replies *volley.Comm }

func newStore(ctx context.Context, world *volley.Comm) (s store, err error) {
	s.requests, err = world.Dup(ctx)
	if err == nil {
		s.replies, err = world.Dup(ctx)
	}
	return s, err
}

// serve answers for this rank's shard until ctx ends. A key that was never put has the value "".
func (s store) serve(ctx context.Context) error {
	shard, buf, failed := map[string]string{}, make([]byte, maxMessage), 0
	for {
		from, err := s.requests.Recv(ctx, volley.AnySource, volley.AnyTag, buf)
		switch {
		case ctx.Err() != nil || errors.Is(err, volley.ErrPeerClosed): // ErrPeerClosed means that no client is left
			return nil
		case errors.Is(err, volley.ErrProcFailed) && s.requests.AckFailed().Size() > failed:
			failed++
			continue
		case err != nil:
			return err
		}
		key, value, _ := strings.Cut(string(buf[numberSize+1:from.Len]), "\x00")
		if buf[numberSize] == putOp {
			shard[key] = value
		}
		// Isend does not wait for a client that is slow, and its result need not be collected.
		s.replies.Isend(from.Source, from.Tag, append(slices.Clone(buf[:numberSize]), shard[key]...))
	}
}

// A client is for one goroutine.
type client struct {
	store
	tag   int
	calls uint64
	reply [maxMessage]byte
}

// client needs a tag that no other client at this rank has had.
func (s store) client(tag int) *client { return &client{store: s, tag: tag} }

func (c *client) get(ctx context.Context, key string) (string, error) {
	return c.call(ctx, getOp, key, "")
}

// put may take effect even if it returns ctx's error, but never after this client's next call on the key.
func (c *client) put(ctx context.Context, key, value string) error {
	_, err := c.call(ctx, putOp, key, value)
	return err
}

func (c *client) call(ctx context.Context, op byte, key, value string) (string, error) {
	if most := maxMessage - numberSize - 2; len(key)+len(value) > most || strings.Contains(key, "\x00") {
		return "", fmt.Errorf("a key has no zero byte, and with its value at most %d bytes", most)
	}
	c.calls++
	request := fmt.Appendf(binary.LittleEndian.AppendUint64(nil, c.calls), "%c%s\x00%s", op, key, value)
	shard := c.shardOf(key)

	// Send could outlast ctx if the shard's process has stopped. Whatever fails the Isend fails the Recv too.
	sending := c.requests.Isend(shard, c.tag, request)
	for {
		status, err := c.replies.Recv(ctx, shard, c.tag, c.reply[:])
		if err != nil {
			sending.Cancel()
			return "", err
		}
		if binary.LittleEndian.Uint64(c.reply[:]) == c.calls { // else it is for a call that gave up
			return string(c.reply[numberSize:status.Len]), nil
		}
	}
}

func (s store) shardOf(key string) int {
	return int(crc32.ChecksumIEEE([]byte(key)) % uint32(s.requests.Size()))
}
