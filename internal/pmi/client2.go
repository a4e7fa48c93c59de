package pmi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Version 2 fixes its limits, which count C's terminating zero.
const (
	keyMax2   = 64
	valueMax2 = 1024
)

// client2 is the [Launcher] of version 2, as Slurm serves it.
type client2 struct {
	*session
	job string
}

// Connect2 is Connect for version 2, given the launcher's PMI_JOBID and PMI_RANK. If the launcher
// declines that version, it uses version 1.
func Connect2(ctx context.Context, conn io.ReadWriteCloser, job string, rank int) (Launcher, error) {
	lines := newReader(conn)
	replies, err := exchangeLines(ctx, conn, lines, "cmd=init pmi_version=2 pmi_subversion=0", 1)
	if err != nil {
		conn.Close()
		return nil, err
	}
	if replies[0].refused() || replies[0]["pmi_version"] != "2" {
		c, err := connect(ctx, conn, lines, new(table))
		if err != nil {
			return nil, err
		}
		return c, nil
	}
	c := &client2{session: newSession(conn, frame2, lines.next2)}
	if err := c.greet(ctx, job, rank); err != nil {
		c.hangUp()
		return nil, err
	}
	return c, nil
}

func (c *client2) greet(ctx context.Context, job string, rank int) error {
	if err := checkWord("job id", job, valueMax2); err != nil {
		return err
	}
	if _, err := c.call(ctx, "fullinit", fmt.Sprintf("pmijobid=%s;pmirank=%d;threaded=FALSE;", job, rank)); err != nil {
		return err
	}
	reply, err := c.call(ctx, "job-getid", "")
	if err != nil {
		return err
	}
	c.job = reply["jobid"]
	return checkWord("job id", c.job, valueMax2)
}

func (c *client2) call(ctx context.Context, command, fields string) (message, error) {
	return c.mustAsk(ctx, "cmd="+command+";"+fields, command+"-response")
}

func (c *client2) Store() string { return c.job }

func (c *client2) Put(ctx context.Context, key, value string) error {
	if err := errors.Join(checkWord("key", key, keyMax2), checkWord("value", value, valueMax2)); err != nil {
		return err
	}
	_, err := c.call(ctx, "kvs-put", "key="+key+";value="+value+";")
	return err
}

func (c *client2) Get(ctx context.Context, key string) (value string, found bool, err error) {
	return c.lookUp(ctx, "kvs-get", "jobid="+c.job+";srcid=-1;", key)
}

func (c *client2) Attribute(ctx context.Context, key string) (string, error) {
	value, _, err := c.lookUp(ctx, "info-getjobattr", "", key)
	return value, err
}

func (c *client2) lookUp(ctx context.Context, command, fields, key string) (value string, found bool, err error) {
	if err := checkWord("key", key, keyMax2); err != nil {
		return "", false, err
	}
	reply, err := c.call(ctx, command, fields+"key="+key+";")
	if err != nil || !strings.EqualFold(reply["found"], "true") {
		return "", false, err
	}
	return reply["value"], true, nil
}

func (c *client2) Barrier(ctx context.Context) error {
	return c.barrier(ctx, "cmd=kvs-fence;", "kvs-fence-response")
}

// Abort cannot pass the status on, because the request has no field for one.
func (c *client2) Abort(int) { c.abort("cmd=abort;isworld=TRUE;msg=aborted;", abortTimeout) }

func (c *client2) Close() error { return c.finalize("cmd=finalize;", "finalize-response") }
