package bml

import (
	"context"
	"errors"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/secure"
)

const greetingKey = "pml"

// A greeting is what a process publishes besides its transports' records.
//
//	| policy (1) | the message layer's part
type greeting struct {
	policy secure.Policy
	host   directory.Host // from a record of its own
	layer  []byte
}

func (b *BML) ownGreeting(layer []byte) greeting { return greeting{policy: b.Encrypt, layer: layer} }

func (g greeting) encode() []byte { return append([]byte{byte(g.policy)}, g.layer...) }

func parseGreeting(b []byte) (greeting, error) {
	if len(b) == 0 || secure.Policy(b[0]) > secure.On {
		return greeting{}, errors.New("its record is malformed")
	}
	return greeting{policy: secure.Policy(b[0]), layer: b[1:]}, nil
}

// Greeting reads and vets what a peer's message layer published. It is called without the lock.
func (b *BML) Greeting(ctx context.Context, peer core.Name) ([]byte, error) {
	g, err := b.greeting(ctx, peer)
	return g.layer, err
}

func (b *BML) greeting(ctx context.Context, peer core.Name) (greeting, error) {
	host, err := b.Directory.Host(ctx, peer)
	var record []byte
	if err == nil {
		record, err = b.Directory.Record(ctx, peer, greetingKey)
	}
	if err != nil {
		return greeting{}, fmt.Errorf("reading its record: %w", err)
	}
	g, err := parseGreeting(record)
	g.host = host
	switch {
	case err != nil:
		return g, err
	case b.Bypassed && b.mustEncrypt(g):
		return g, fmt.Errorf("pml cm: %w", errUnencrypted)
	}
	err = b.vet(g.layer)
	if err != nil && (b.Encrypt == secure.On) != (g.policy == secure.On) {
		err = fmt.Errorf("%w, and only one has encrypt=on, which picks ob1", err)
	}
	return g, err
}

var errUnencrypted = errors.New("it cannot be encrypted, and one of the two hosts has encrypt=on")

// mustEncrypt reports whether nothing may go to a peer in clear. A wrong guess would expose messages, so
// another name is reason enough, even with the same ID.
func (b *BML) mustEncrypt(theirs greeting) bool {
	return max(b.Encrypt, theirs.policy) == secure.On && theirs.host != b.Directory.OwnHost()
}
