package directory

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/volley/volley/internal/core"
)

// A Card (a "business card") is what a process of another job needs in order to reach one, besides the job's secret.
type Card struct {
	Name    core.Name
	Records map[string][]byte

	via []core.Name // the leaders of the meeting at which this process learned it: its own, and the other side's
}

// Secrets are those of some jobs, by job ID.
type Secrets map[uint64][]byte

// SecretsOf returns the secrets that go with the cards of processes that this one knows.
func (d *Directory) SecretsOf(ctx context.Context, cards []Card) (secrets Secrets, err error) {
	secrets = Secrets{}
	for _, card := range cards {
		secrets[card.Name.Job], err = d.Secret(ctx, card.Name.Job)
		if err != nil {
			return nil, err
		}
	}
	return secrets, nil
}

// A foreignJob is what the cards of one job have in common.
type foreignJob struct {
	secret []byte
	cards  int
}

// Card returns this process's own, once the job has formed.
func (d *Directory) Card() Card {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Card{Name: d.self, Records: maps.Clone(d.own)}
}

// Amend changes a record on this process's card. Its own job goes on reading the one that was published.
func (d *Directory) Amend(key string, record []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.own[key] = record
}

// Learn takes over the cards of other jobs' processes, and passes over the rest. They came through two leaders.
func (d *Directory) Learn(cards []Card, secrets Secrets, ourLeader, theirLeader core.Name) {
	d.mu.Lock()
	defer d.mu.Unlock()
	via := []core.Name{ourLeader, theirLeader}
	for _, card := range cards {
		if card.Name.Job != d.self.Job {
			d.admit(card.Name).secret, card.via = secrets[card.Name.Job], via
			d.cards[card.Name] = card
			if host, err := parseHost(card.Records[hostKey]); err == nil { // otherwise Host returns the error
				d.hosts[card.Name] = host
			}
		}
	}
}

// PathTo returns the processes through which this one met a peer of another job, with itself first and that peer last.
func (d *Directory) PathTo(peer core.Name) []core.Name {
	card, _ := d.card(peer)
	return slices.Compact(slices.Concat([]core.Name{d.self}, card.via, []core.Name{peer}))
}

// Admit lets processes of other jobs connect before their cards are known.
func (d *Directory) Admit(names []core.Name) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		d.admit(name)
	}
}

func (d *Directory) admit(name core.Name) *foreignJob {
	if d.jobs[name.Job] == nil {
		d.jobs[name.Job] = &foreignJob{}
	}
	if _, known := d.cards[name]; !known {
		d.cards[name] = Card{Name: name}
		d.jobs[name.Job].cards++
	}
	return d.jobs[name.Job]
}

// KnowsJob reports whether it knows any process of another job.
func (d *Directory) KnowsJob(job uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.jobs[job] != nil
}

// Forget undoes Learn.
func (d *Directory) Forget(names []core.Name) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if _, known := d.cards[name]; !known {
			continue
		}
		d.jobs[name.Job].cards--
		if d.jobs[name.Job].cards == 0 {
			delete(d.jobs, name.Job)
		}
		delete(d.cards, name)
		delete(d.hosts, name)
	}
}

func (d *Directory) card(name core.Name) (card Card, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	card, found = d.cards[name]
	return card, found
}

func (d *Directory) foreignSecret(job uint64) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if known := d.jobs[job]; known != nil && known.secret != nil {
		return known.secret, nil
	}
	return nil, fmt.Errorf("job %016x is unknown here", job)
}
