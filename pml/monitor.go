package pml

import (
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/monitor"
)

// A Monitor is a layer that counts what is sent through another.
type Monitor struct {
	Layer
	isUsers          func(context uint64) bool
	user, collective monitor.Ledger
}

// NewMonitor wraps a layer that has no communicator yet. isUsers tells the program's contexts from those of collectives.
func NewMonitor(layer Layer, isUsers func(context uint64) bool) *Monitor {
	return &Monitor{Layer: layer, isUsers: isUsers}
}

// Traffic returns what has been sent to each peer since the last Reset.
func (m *Monitor) Traffic() (user, collective map[core.Name]core.Traffic) {
	return m.user.Read(), m.collective.Read()
}

// Reset starts every count again from zero.
func (m *Monitor) Reset() {
	m.user.Reset()
	m.collective.Reset()
}

// NewComm implements [Layer].
func (m *Monitor) NewComm(context uint64, group core.Group, rank int) Comm {
	ledger := &m.collective
	if m.isUsers(context) {
		ledger = &m.user
	}
	return &monitoredComm{m.Layer.NewComm(context, group, rank), ledger.Index(group)}
}

// A monitoredComm counts a message after sending it, which keeps the counting out of its latency.
type monitoredComm struct {
	Comm
	sent monitor.Index
}

func (c *monitoredComm) Send(ctx context.Context, dst, tag int, buf []byte, sync bool) error {
	err := c.Comm.Send(ctx, dst, tag, buf, sync)
	if err == nil {
		c.sent.Count(dst, len(buf))
	}
	return err
}

func (c *monitoredComm) Isend(dst, tag int, buf []byte, sync bool) request.Handle {
	h := c.Comm.Isend(dst, tag, buf, sync)
	c.sent.Count(dst, len(buf))
	return h
}

func (c *monitoredComm) TrySend(dst, tag int, buf []byte) (sent bool, err error) {
	if sent, err = c.Comm.TrySend(dst, tag, buf); sent {
		c.sent.Count(dst, len(buf))
	}
	return sent, err
}
