package bml

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

const greetingKey = "pml"

// A greeting is what a process publishes besides its transports' records.
//
//	| policy (1) | network stack (16) | the message layer's part
type greeting struct {
	policy secure.Policy
	stack  sys.StackID
	layer  []byte
}

func (b *BML) ownGreeting(layer []byte) greeting { return greeting{b.Encrypt, b.stack, layer} }

func (g greeting) encode() []byte { return slices.Concat([]byte{byte(g.policy)}, g.stack[:], g.layer) }

func parseGreeting(b []byte) (greeting, error) {
	const head = 1 + len(sys.StackID{})
	if len(b) < head || secure.Policy(b[0]) > secure.On {
		return greeting{}, errors.New("its record is malformed")
	}
	return greeting{secure.Policy(b[0]), sys.StackID(b[1:]), b[head:]}, nil
}

// Greeting reads and vets what a peer's message layer published. It is called without the lock.
func (b *BML) Greeting(ctx context.Context, peer core.Name) ([]byte, error) {
	g, err := b.greeting(ctx, peer)
	return g.layer, err
}

func (b *BML) greeting(ctx context.Context, peer core.Name) (greeting, error) {
	_, err := b.Directory.Host(ctx, peer) // so that errors can name the host
	var record []byte
	if err == nil {
		record, err = b.Directory.Record(ctx, peer, greetingKey)
	}
	if err != nil {
		return greeting{}, fmt.Errorf("reading its record: %w", err)
	}
	g, err := parseGreeting(record)
	switch {
	case err != nil:
		return g, err
	case b.Bypassed && b.mustEncrypt(peer, g):
		return g, fmt.Errorf("pml cm: %w", errUnencrypted)
	}
	err = b.vet(g.layer)
	if err != nil && (b.Encrypt == secure.On) != (g.policy == secure.On) {
		err = fmt.Errorf("%w, and only one has encrypt=on, which picks ob1", err)
	}
	return g, err
}

var errUnencrypted = errors.New("it cannot be encrypted, and one of the two hosts has encrypt=on")

// mustEncrypt reports whether nothing may go to a peer in clear. Cloned hosts can have one name, or one stack's ID.
func (b *BML) mustEncrypt(peer core.Name, theirs greeting) bool {
	d := b.Directory
	return max(b.Encrypt, theirs.policy) == secure.On && (theirs.stack != b.stack || d.KnownHost(peer) != d.KnownHost(d.Self()))
}
