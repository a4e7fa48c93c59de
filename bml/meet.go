package bml

import (
	"fmt"

	"github.com/volley/volley/btl"
)

// Widen has the transports listen for other hosts, and amends this process's records. It is called
// without the lock, and at most once.
func (b *BML) Widen() error {
	for _, t := range b.opened {
		if widener, ok := t.Transport.(btl.Widener); ok {
			record, err := widener.Widen()
			if err != nil {
				return fmt.Errorf("transport %s cannot listen for other hosts: %w", t.info.Name, err)
			}
			b.config.Directory.Amend(t.recordKey(), record)
		}
	}
	return nil
}

// Forget drops a peer that has no link and is not being connected to. The next one of its name is new.
func (b *BML) Forget(p *Peer) {
	delete(b.peers, p.Name)
	for _, t := range b.opened {
		if forgetter, ok := t.Transport.(btl.Forgetter); ok {
			forgetter.Forget(p.Name)
		}
	}
}
