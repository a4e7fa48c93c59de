//go:build verbs && linux && cgo

package verbs

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/sys/fdset"
)

type transport struct {
	config    config
	host      btl.Host
	connector *inet.Connector
	hostWatch *oob.Checker
	ports     []*port // those that were active at Open, nearest first
	rails     int     // how many of them carry messages to one peer
	refusal   error

	ctx       context.Context // ends with Close
	cancel    context.CancelFunc
	returning sync.WaitGroup // the goroutines that bring rails home
	evicting  sync.Mutex     // held while caches are emptied to make room
	blocks    blocks

	jobMTUWarning, foreignMTUWarning sync.Once

	// The library's lock guards these.
	peers    map[btl.Name]map[int]*rail // those that may have attached a link since they were last forgotten
	warnedAt time.Time                  // of a link that broke
	poller
}

// Unavailable says why Open failed, if it did.
func (t *transport) Unavailable() error { return t.refusal }

func (t *transport) Open(host btl.Host) (record []byte, err error) {
	defer func() { t.refusal = err }()
	t.host, t.peers = host, map[btl.Name]map[int]*rail{}
	t.poller = poller{wake: host.Wake, offload: host.Offload, watched: map[int]func(){}}
	t.set, err = fdset.New()
	if err != nil {
		return nil, err
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.hostWatch = oob.NewChecker(host, t.checkHosts)
	const mtuSteps = 4
	_, allTries := plan.AckTimeout(host.Timeout)
	t.connector = inet.NewConnector(host, oob.Config{Service: name, Join: t.join, JoinTime: (plan.MostTries + mtuSteps) * allTries, Resumable: true})
	err = t.openDevices()
	if err == nil {
		record, err = t.connector.Listen(t.config.params, t.rails)
	}
	if err != nil {
		_ = t.Close() // err is the cause
	}
	return record, err
}

// Note lists the ports, with those that are rails first.
func (t *transport) Note() string {
	var notes []string
	t.host.Do(func() {
		for i, p := range t.ports {
			note := fmt.Sprintf("%s, %g Gbit/s, MTU %d", p.Name, float64(p.Bandwidth)/1000, p.MTU)
			if i >= t.rails {
				note = "spare " + note
			}
			if len(p.GIDs) > 0 {
				notes = append(notes, fmt.Sprintf("%s, %v", note, p.GIDs[0]))
			}
		}
	})
	return strings.Join(notes, "; ")
}

// Connect makes a link for each rail that both processes want, and that has a path of its own.
func (t *transport) Connect(ctx context.Context, peer btl.Name, published []byte) error {
	r, err := inet.ParseRecord(published)
	if err != nil {
		return err
	}
	if err := t.connector.Connect(ctx, oob.ConnID{Peer: peer}, r); err != nil {
		return err
	}
	// The first link is in use by now, so the peer is connected whatever becomes of the others.
	for rail := 1; rail < min(t.rails, r.Rails); rail++ {
		if err := t.connector.Connect(ctx, oob.ConnID{Peer: peer, Rail: rail}, r); err != nil {
			t.host.Logger.Debug("verbs leaves out a rail", "peer", peer, "reason", err)
		}
	}
	return nil
}

func (t *transport) isLower(peer btl.Name) bool { return core.CompareNames(t.host.Self, peer) < 0 }

func (t *transport) Widen() ([]byte, error) { return t.connector.Widen() }

func (t *transport) Forget(peer btl.Name) {
	for _, r := range t.peers[peer] {
		r.stopReturning()
	}
	delete(t.peers, peer)
	t.connector.Forget(peer)
}

func (t *transport) Close() error {
	t.cancel()
	t.connector.Close()
	t.returning.Wait()
	t.hostWatch.Stop()
	t.stopRegistering()
	var errs []error
	for _, d := range t.devices {
		t.host.Do(d.stop)
		t.host.Logger.Debug("verbs closes a device", "device", d.name, "bytes registered", d.registered, "bytes copied", d.copied)
		errs = append(errs, d.close())
	}
	return errors.Join(append(errs, t.set.Close())...)
}
