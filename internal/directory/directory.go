// Package directory is what a process knows of the others: their records, their hosts and the
// job's secret. It reads the modex only when asked, so that start-up does not grow with the job.
package directory

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/modex"
)

var hostCutoffParam = param.New("host_cutoff", "16",
	"Jobs of up to this many ranks read every host name in Init; larger ones read each on first use.",
	param.Int(0, 1<<30))

const (
	secretKey  = pmi.SecretKey
	secretSize = 32
)

// A Directory is safe for concurrent use.
type Directory struct {
	modex  modex.Modex
	self   core.Name
	size   int
	formed chan struct{} // closed once secret is set
	secret []byte
	key    secure.Key

	ownHost func() (Host, error)

	mu    sync.Mutex
	hosts map[core.Name]Host
	own   map[string][]byte  // what this process has published
	cards map[core.Name]Card // of other jobs' processes
	jobs  map[uint64]*foreignJob
}

// New returns the directory of m's job.
func New(m modex.Modex) *Directory {
	d := &Directory{
		modex: m, self: m.Self(), size: m.Size(), formed: make(chan struct{}), hosts: map[core.Name]Host{},
		own: map[string][]byte{}, cards: map[core.Name]Card{}, jobs: map[uint64]*foreignJob{},
	}
	d.ownHost = sync.OnceValues(d.findHost)
	return d
}

// Self names this process.
func (d *Directory) Self() core.Name { return d.self }

// Size returns the number of ranks in the job.
func (d *Directory) Size() int { return d.size }

// Distributed reports whether any rank may be on another host.
func (d *Directory) Distributed() bool {
	locality, ok := d.modex.(modex.Locality)
	return ok && locality.Distributed()
}

// World returns the job's members.
func (d *Directory) World() core.Group { return core.Range(core.Name{Job: d.self.Job}, d.size) }

// Knows reports whether name is a process that this one may talk to.
func (d *Directory) Knows(name core.Name) bool {
	_, met := d.card(name)
	return met || d.World().Has(name)
}

// NoteGone tells a launcher that cares that a peer has closed or failed. It never waits.
func (d *Directory) NoteGone(peer core.Name) {
	if launcher, ok := d.modex.(modex.PeerObserver); ok && peer.Job == d.self.Job && peer != d.self {
		launcher.PeerGone(peer.Rank)
	}
}

// Listen is [modex.Relay.Listen], if the launcher has that.
func (d *Directory) Listen(hear func(modex.News)) {
	if relay, ok := d.modex.(modex.Relay); ok {
		relay.Listen(hear)
	}
}

// Call is [modex.Relay.Call] for a rank of this job. It returns false if the launcher has no such thing.
func (d *Directory) Call(rank int, text string) bool {
	relay, ok := d.modex.(modex.Relay)
	return ok && relay.Call(rank, text)
}

// Arbiter returns the launcher if it is one, and otherwise nil.
func (d *Directory) Arbiter() modex.Arbiter {
	arbiter, _ := d.modex.(modex.Arbiter)
	return arbiter
}

// Describe names peers for an error.
func (d *Directory) Describe(peers ...core.Name) string {
	words := make([]string, len(peers))
	for i, peer := range peers {
		words[i] = fmt.Sprint("rank ", peer.Rank)
		if peer.Job != d.self.Job {
			words[i] += fmt.Sprintf(" of job %016x", peer.Job)
		}
		if host := d.KnownHost(peer); host != "" {
			words[i] += " on " + host
		}
	}
	return strings.Join(words, ", ")
}

// Publish offers a record to the other processes. It comes before Form.
func (d *Directory) Publish(ctx context.Context, key string, record []byte) error {
	if err := d.modex.Put(ctx, key, record); err != nil {
		return fmt.Errorf("publishing %s: %w", key, err)
	}
	d.Amend(key, record)
	return nil
}

// Form waits until every rank has published its records.
func (d *Directory) Form(ctx context.Context, params param.Values) error {
	host, err := d.ownHost()
	if err != nil {
		return err
	}
	d.remember(d.self, host)
	if err := d.Publish(ctx, hostKey, host.encode()); err != nil {
		return err
	}
	if d.self.Rank == 0 {
		secret := make([]byte, secretSize)
		rand.Read(secret)
		if err := d.modex.Put(ctx, secretKey, secret); err != nil { // not Publish, which would put it on the card
			return fmt.Errorf("publishing the job's secret: %w", err)
		}
	}
	if err := d.modex.Fence(ctx); err != nil {
		return fmt.Errorf("waiting for the other ranks: %w", err)
	}
	d.secret, err = d.modex.Get(ctx, 0, secretKey)
	if err != nil {
		return fmt.Errorf("reading the job's secret: %w", err)
	}
	if len(d.secret) != secretSize {
		return fmt.Errorf("the job's secret has %d bytes, not %d", len(d.secret), secretSize)
	}
	close(d.formed)
	if d.size <= hostCutoffParam.Get(params) {
		for rank := range d.size {
			if _, err := d.Host(ctx, d.World().Name(rank)); err != nil {
				return fmt.Errorf("reading the host of rank %d: %w", rank, err)
			}
		}
	}
	return nil
}

func (d *Directory) awaitForm(ctx context.Context) error {
	select {
	case <-d.formed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Secret returns the key that a job's members prove to each other. It waits for Form.
func (d *Directory) Secret(ctx context.Context, job uint64) ([]byte, error) {
	if job != d.self.Job {
		return d.foreignSecret(job)
	}
	if err := d.awaitForm(ctx); err != nil {
		return nil, err
	}
	return d.secret, nil
}

// Tunnel returns this process's end of a tunnel to a peer. Both ends prove the secret of the server's job.
func (d *Directory) Tunnel(ctx context.Context, peer core.Name, role secure.Role) (*secure.Tunnel, error) {
	server := peer
	if role == secure.Server {
		server = d.self
	}
	secret, err := d.Secret(ctx, server.Job)
	if err != nil {
		return nil, err
	}
	return d.key.Tunnel(role, secret), nil
}

// Record reads what a peer published. It waits for Form.
func (d *Directory) Record(ctx context.Context, peer core.Name, key string) ([]byte, error) {
	if peer.Job != d.self.Job {
		card, _ := d.card(peer)
		if record, found := card.Records[key]; found {
			return record, nil
		}
	}
	if !d.World().Has(peer) {
		return nil, modex.ErrNoRecord
	}
	if err := d.awaitForm(ctx); err != nil {
		return nil, err
	}
	return d.modex.Get(ctx, peer.Rank, key)
}
