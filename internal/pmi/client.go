package pmi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"time"
)

// A Launcher is a rank's connection to its launcher, in either version of the protocol. It is safe
// for concurrent use.
type Launcher interface {
	// Store returns the name of the job's key-value store.
	Store() string

	// Put stores a value, which other ranks can read after the next Barrier.
	Put(ctx context.Context, key, value string) error

	// Get reads a value. It does not wait for one to appear.
	Get(ctx context.Context, key string) (value string, found bool, err error)

	// Attribute reads what the launcher itself says of the job. It is empty if that is nothing.
	Attribute(ctx context.Context, key string) (string, error)

	// Barrier returns once every rank has called it.
	Barrier(ctx context.Context) error

	// Abort asks the launcher to end the job, and gives it a moment to do so.
	Abort(status int)

	// SetFailureTimeout has Close ride out an outage of that length, which may hold up an earlier request.
	SetFailureTimeout(timeout time.Duration)

	// Lost returns a channel that is closed when the connection has ended.
	Lost() <-chan struct{}

	// Close tells the launcher that the rank has finished, and fails the calls that still wait.
	Close() error
}

// A Client is the [Launcher] of version 1.
type Client struct {
	*session
	topics           topics
	table            *table
	store            string
	keyMax, valueMax int // each counts C's terminating zero
}

func frameLine(request string) string { return request + "\n" }

// Connect greets the launcher. It takes over conn, whose Close must interrupt its Read.
func Connect(ctx context.Context, conn io.ReadWriteCloser) (*Client, error) {
	t := new(table)
	return connect(ctx, conn, newReader(t.receiveFrom(conn)), t)
}

// ConnectByID is Connect for a launcher that was dialled, and so must be told who is calling.
func ConnectByID(ctx context.Context, conn io.ReadWriteCloser, id int) (c *Client, rank, size int, err error) {
	lines := newReader(conn)
	rank, size, err = identify(ctx, conn, lines, id)
	if err != nil {
		conn.Close()
		return nil, 0, 0, err
	}
	c, err = connect(ctx, conn, lines, new(table))
	return c, rank, size, err
}

func identify(ctx context.Context, conn io.WriteCloser, lines reader, id int) (rank, size int, err error) {
	// The acknowledgement is followed by a line each for the size, the rank and a debugging flag.
	replies, err := exchangeLines(ctx, conn, lines, "cmd=initack pmiid="+strconv.Itoa(id), 4)
	if err != nil {
		return 0, 0, err
	}
	settings := message{}
	for _, reply := range replies {
		maps.Copy(settings, reply)
	}
	rank, size, ok := ParsePlace(settings["rank"], settings["size"])
	if !ok {
		return 0, 0, fmt.Errorf("%w: the launcher gave rank %.20q of %.20q", errMalformed, settings["rank"], settings["size"])
	}
	return rank, size, nil
}

// ParsePlace reads a rank and the size of its job, and reports whether they make sense.
func ParsePlace(rankText, sizeText string) (rank, size int, ok bool) {
	r, rankErr := strconv.ParseUint(rankText, 10, 31)
	s, sizeErr := strconv.ParseUint(sizeText, 10, 31)
	return int(r), int(s), rankErr == nil && sizeErr == nil && r < s
}

func connect(ctx context.Context, conn io.ReadWriteCloser, lines reader, t *table) (*Client, error) {
	c := &Client{table: t, topics: topics{handlers: map[int]func(Note){}}}
	c.session = newSession(conn, frameLine, func() (message, error) { return lines.nextSkippingNotes(c.topics.handleNote) })
	if err := c.greet(ctx); err != nil {
		c.hangUp()
		return nil, err
	}
	return c, nil
}

func (c *Client) greet(ctx context.Context) error {
	if _, err := c.mustAsk(ctx, "cmd=init pmi_version=1 pmi_subversion=1", "response_to_init"); err != nil {
		return err
	}
	limits, err := c.mustAsk(ctx, "cmd=get_maxes", "maxes")
	if err != nil {
		return err
	}
	named, err := c.mustAsk(ctx, "cmd=get_my_kvsname", "my_kvsname")
	if err != nil {
		return err
	}
	var keyErr, valueErr error
	c.keyMax, keyErr = strconv.Atoi(limits["keylen_max"])
	c.valueMax, valueErr = strconv.Atoi(limits["vallen_max"])
	c.store = named["kvsname"]
	if keyErr != nil || valueErr != nil || c.store == "" {
		return fmt.Errorf("%w: the launcher gave no limits or no name for its store", errMalformed)
	}
	if strings.HasPrefix(c.store, OwnStore) {
		c.patience.Store(int64(untilEnded))
	}
	return nil
}

// Store implements [Launcher].
func (c *Client) Store() string { return c.store }

// Put implements [Launcher].
func (c *Client) Put(ctx context.Context, key, value string) error {
	if err := errors.Join(checkWord("key", key, c.keyMax), checkWord("value", value, c.valueMax)); err != nil {
		return err
	}
	c.table.replace(nil) // it may hold an earlier value
	_, err := c.mustAsk(ctx, "cmd=put kvsname="+c.store+" key="+key+" value="+value, "put_result")
	return err
}

// Get implements [Launcher].
func (c *Client) Get(ctx context.Context, key string) (value string, found bool, err error) {
	if err := checkWord("key", key, c.keyMax); err != nil {
		return "", false, err
	}
	if value, found := c.table.lookup(key); found && ctx.Err() == nil {
		return value, true, nil
	}
	reply, err := c.ask(ctx, "cmd=get kvsname="+c.store+" key="+key, "get_result")
	if err != nil || reply.refused() {
		return "", false, err
	}
	return reply["value"], true, nil
}

// checkWord refuses what a launcher would cut short without saying so.
func checkWord(what, word string, limit int) error {
	if word == "" || len(word) >= limit || strings.ContainsAny(word, " ;\n\x00") {
		return fmt.Errorf("the launcher takes a %s of 1 to %d bytes without spaces or semicolons; this one has %d", what, limit-1, len(word))
	}
	return nil
}

// Attribute implements [Launcher].
func (c *Client) Attribute(ctx context.Context, key string) (string, error) {
	value, _, err := c.Get(ctx, key)
	return value, err
}

// Barrier implements [Launcher].
func (c *Client) Barrier(ctx context.Context) error {
	c.table.replace(nil) // in case no new one comes
	return c.barrier(ctx, "cmd=barrier_in", "barrier_out")
}

// Abort implements [Launcher].
func (c *Client) Abort(status int) {
	timeout := abortTimeout
	if strings.HasPrefix(c.store, TolerantStore) {
		timeout = untilEnded // it ignores the abort of a rank that it has declared lost, and kills that rank itself
	}
	c.abort("cmd=abort exitcode="+strconv.Itoa(status), timeout)
}

// Close implements [Launcher].
func (c *Client) Close() error {
	defer c.table.replace(nil)
	return c.finalize("cmd=finalize", "finalize_ack")
}

// ClientHolder is implemented by the modex of a rank that "volley run" started.
type ClientHolder interface {
	// Launcher returns the connection, for the requests that only volley's launcher serves.
	Launcher() *Client
}
