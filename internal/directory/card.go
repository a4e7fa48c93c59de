package directory

import (
	"fmt"
	"maps"
	"slices"

	"github.com/volley/volley/internal/core"
)

// A Card (a "business card") is all that a process of another job needs in order to reach one. It holds a secret.
type Card struct {
	Name    core.Name
	Secret  []byte
	Records map[string][]byte
}

// Card returns this process's own, once the job has formed.
func (d *Directory) Card() Card {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Card{d.self, d.secret, maps.Clone(d.own)}
}

// Amend changes a record on this process's card. Its own job goes on reading the one that was published.
func (d *Directory) Amend(key string, record []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.own[key] = record
}

// Learn takes over the cards of other jobs' processes, and passes over the rest.
func (d *Directory) Learn(cards []Card) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, card := range cards {
		if card.Name.Job != d.self.Job {
			d.cards[card.Name], d.hosts[card.Name] = card, string(card.Records[hostKey])
		}
	}
}

// Admit lets processes of other jobs connect before their cards are known.
func (d *Directory) Admit(names []core.Name) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if _, known := d.cards[name]; !known {
			d.cards[name] = Card{Name: name}
		}
	}
}

// Foreigners returns the processes of other jobs that it knows.
func (d *Directory) Foreigners() []core.Name {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.cards))
}

// Forget undoes Learn.
func (d *Directory) Forget(names []core.Name) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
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
	for name, card := range d.cards {
		if name.Job == job && card.Secret != nil {
			return card.Secret, nil
		}
	}
	return nil, fmt.Errorf("job %016x is unknown here", job)
}
