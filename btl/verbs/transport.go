//go:build verbs && linux && cgo

package verbs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/fdset"
)

type transport struct {
	config     config
	host       btl.Host
	connector  *inet.Connector
	ports      []*port // those that were active at Open
	refusal    error
	closeGuard closeGuard
	poller
}

// Unavailable says why Open failed, if it did.
func (t *transport) Unavailable() error { return t.refusal }

func (t *transport) Open(host btl.Host) (record []byte, err error) {
	defer func() { t.refusal = err }()
	t.host = host
	t.poller = poller{wake: host.Wake, offload: host.Offload, watched: map[int]func(){}}
	t.set, err = fdset.New()
	if err != nil {
		return nil, err
	}
	_, allTries := plan.AckTimeout(host.Timeout)
	t.connector = inet.NewConnector(host, oob.Config{Service: "verbs", Join: t.join, JoinTime: 2 * allTries})
	err = t.openDevices()
	if err == nil {
		record, err = t.connector.Listen(t.config.params, len(t.ports))
	}
	if err != nil {
		_ = t.Close() // err is the cause
	}
	return record, err
}

// openDevices succeeds if any port can be used.
func (t *transport) openDevices() error {
	found, release, err := ibverbs.Devices()
	if err != nil {
		return oob.Mark(fmt.Errorf("no RDMA device found: %w", err), btl.ErrInapplicable)
	}
	defer release()
	if len(found) == 0 {
		return oob.Mark(errors.New("no RDMA device found"), btl.ErrInapplicable)
	}
	slices.SortFunc(found, func(a, b ibverbs.Device) int { return strings.Compare(a.Name, b.Name) })

	var reasons []string
	skip := func(name string, reason error) {
		t.host.Logger.Debug("verbs passes over a port", "port", name, "reason", reason)
		reasons = append(reasons, fmt.Sprintf("%s: %v", name, reason))
	}
	var usable []*device
	for _, raw := range found {
		if d := t.probeDevice(raw, skip); d != nil {
			usable = append(usable, d)
		}
	}
	limit := sys.LockLimit()
	for _, d := range usable {
		d.ports = d.ports[:min(len(d.ports), inet.MaxRails-len(t.ports))]
		err := fmt.Errorf("%d ports are in use already", inet.MaxRails)
		if len(d.ports) > 0 {
			limits := plan.Device{MaxSends: d.attr.MaxQPWR, MaxReceives: d.attr.MaxSRQWR, MaxCompletions: d.attr.MaxCQE}
			err = d.start(plan.Fit(limits, limit/len(usable), t.config.buffers, t.host.Peers))
		}
		if err != nil {
			skip(d.name, err)
			_ = d.close() // err is the cause
			continue
		}
		t.devices, t.ports = append(t.devices, d), append(t.ports, d.ports...)
	}
	if t.ports == nil {
		return fmt.Errorf("no RDMA port can be used: %s", strings.Join(reasons, "; "))
	}
	return nil
}

// Note lists the ports in use.
func (t *transport) Note() string {
	var notes []string
	t.host.Do(func() {
		for _, p := range t.ports {
			if len(p.GIDs) > 0 {
				notes = append(notes, fmt.Sprintf("%s, %g Gbit/s, MTU %d, %v", p.Name, float64(p.Bandwidth)/1000, p.MTU, p.GIDs[0]))
			}
		}
	})
	return strings.Join(notes, "; ")
}

// Connect makes a link for each port of the lower name that has a path to the other process.
func (t *transport) Connect(ctx context.Context, peer btl.Name, published []byte) error {
	r, err := inet.ParseRecord(published)
	if err != nil {
		return err
	}
	rails := r.Rails
	if t.isLower(peer) {
		rails = len(t.ports)
	}
	linked := false
	var failures []string
	for rail := range rails {
		err := t.connector.Connect(ctx, oob.ConnID{Peer: peer, Rail: rail}, r)
		switch {
		case err == nil:
			linked = true
		case isRailError(err) && ctx.Err() == nil:
			t.host.Logger.Debug("verbs leaves out a rail", "peer", peer, "reason", err)
			failures = append(failures, err.Error())
		case linked: // and in use by now
			return nil
		default:
			return err
		}
	}
	if linked {
		return nil
	}
	return errors.New(strings.Join(slices.Compact(failures), "; "))
}

func (t *transport) isLower(peer btl.Name) bool { return core.CompareNames(t.host.Self, peer) < 0 }

func (t *transport) Widen() ([]byte, error) { return t.connector.Widen() }

func (t *transport) Forget(peer btl.Name) { t.connector.Forget(peer) }

func (t *transport) Close() error {
	t.connector.Close()
	t.stopRegistering()
	var errs []error
	for _, d := range t.devices {
		t.host.Logger.Debug("verbs closes a device", "device", d.name, "bytes registered", d.registered, "bytes copied", d.copied)
		errs = append(errs, d.close())
	}
	return errors.Join(append(errs, t.set.Close())...)
}
