package dpm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/ft"
	"github.com/volley/volley/internal/secure"
)

// A Side is one member's view of its own group, in a handshake between two groups.
type Side struct {
	Kind     coll.Kind
	Members  *coll.Comm
	Recovery *ft.Comm
	Group    core.Group
	Leader   int

	// Expect keeps early notices for the communicator that nonce identifies, until done is called. Make creates it.
	Expect func(nonce uint64) (done func())
	Make   func(nonce uint64, remote core.Group, remoteLeader int)
	// Warm connects to the other leader, once Make has been called.
	Warm func(context.Context)
}

// A LeaderLink joins the leaders of the two groups. The other members never use theirs.
type LeaderLink interface {
	// Swap sends a message and returns the other leader's. Both are encrypted.
	Swap(ctx context.Context, message []byte) ([]byte, error)
	// Remote reports whether the other leader may be on another host. It is valid once Swap has returned.
	Remote() bool
}

// A hello is the first message of a handshake.
type hello struct {
	Nonce  uint64
	Wide   bool // some member listens for other hosts, so all must
	Group  []byte
	Leader int
}

// Handshake connects two groups in three rounds. In each, the leaders swap what their members have given them:
//
//  1. The groups. Each member then finishes any disconnection from the other group that it had begun.
//  2. The members' addresses, and their jobs' secrets. Each member stores them, and drops links that the other group has closed.
//  3. Nothing. This round confirms that all members are ready.
func (s *Service) Handshake(ctx context.Context, p Side, link LeaderLink) (err error) {
	joint, err := round(ctx, p, s.isWide(), func(ctx context.Context, wide []bool) (hello, error) {
		ours := hello{rand.Uint64(), slices.Contains(wide, true), core.AppendGroup(nil, p.Group), p.Leader}
		theirs, err := swap(ctx, link, ours)
		return hello{ours.Nonce + theirs.Nonce, ours.Wide || theirs.Wide || err == nil && link.Remote(), theirs.Group, theirs.Leader}, err
	})
	if err != nil {
		return err
	}
	remote, err := core.ParseGroup(joint.Group)
	if err != nil || joint.Leader < 0 || joint.Leader >= remote.Size() {
		return sharedError{errDamaged}
	}
	for name := range remote.All() {
		if p.Group.Has(name) {
			return sharedError{core.Invalidf("%v is on both sides", name)}
		}
	}
	foreign := s.foreigners(remote)
	release := s.Hold(remote)
	defer p.Expect(joint.Nonce)()
	err = s.exchangeAddresses(ctx, p, link, foreign, remote.Name(joint.Leader), joint.Wide)
	if err == nil {
		p.Make(joint.Nonce, remote, joint.Leader)
	}
	release()
	if err != nil {
		s.disconnect(foreign)
	}
	return err
}

func (s *Service) exchangeAddresses(ctx context.Context, p Side, link LeaderLink, foreign []core.Name, theirLeader core.Name, wide bool) error {
	err := s.Layer.Forget(ctx, foreign)
	s.Directory.Admit(foreign) // a process that holds an older communicator may connect at any time
	if err == nil && wide {
		err = s.widen()
	}
	if err != nil {
		p.Members.Abandon()
		return err
	}
	theirs, err := s.swapCards(ctx, p, link)
	if err != nil {
		return err
	}
	if err := s.Layer.Forget(ctx, foreign); err != nil {
		p.Members.Abandon()
		return err
	}
	s.Directory.Learn(theirs.Cards, theirs.Secrets, p.Group.Name(p.Leader), theirLeader)
	s.Notices.Flush() // so that no change of fate from an earlier connection is still queued
	_, err = round(ctx, p, struct{}{}, func(ctx context.Context, _ []struct{}) (struct{}, error) { return swap(ctx, link, struct{}{}) })
	return err
}

// An introduction is all that one group needs in order to reach another.
type introduction struct {
	Cards   []directory.Card
	Secrets directory.Secrets
}

// swapCards is the second round. The leader knows its members' secrets already, and passes on the other side's through tunnels.
func (s *Service) swapCards(ctx context.Context, p Side, link LeaderLink) (theirs introduction, err error) {
	cards, err := round(ctx, p, s.Directory.Card(), func(ctx context.Context, cards []directory.Card) ([]directory.Card, error) {
		secrets, err := s.Directory.SecretsOf(ctx, cards)
		if err == nil {
			theirs, err = swap(ctx, link, introduction{cards, secrets})
		}
		return theirs.Cards, err
	})
	if err != nil {
		return theirs, err
	}
	message, _ := json.Marshal(theirs.Secrets) // plain data cannot fail
	message, err = p.Members.BcastPrivately(ctx, p.Kind, p.Leader, message, s.Tunnels(p.Group))
	if err == nil && json.Unmarshal(message, &theirs.Secrets) != nil {
		err = errDamaged
	}
	theirs.Cards = cards
	return theirs, err
}

// Tunnels returns those that lead to a group's members.
func (s *Service) Tunnels(g core.Group) coll.Tunnels {
	return func(ctx context.Context, rank int, role secure.Role) (*secure.Tunnel, error) {
		return s.Directory.Tunnel(ctx, g.Name(rank), role)
	}
}

var errDamaged = fmt.Errorf("%w: the other side's leader sent a damaged message", core.ErrProcFailed)

func swap[T any](ctx context.Context, link LeaderLink, ours T) (theirs T, err error) {
	message, _ := json.Marshal(ours) // plain data cannot fail
	message, err = link.Swap(ctx, message)
	if err != nil {
		return theirs, err
	}
	if json.Unmarshal(message, &theirs) != nil { // its error is dropped, since it could quote a secret
		err = errDamaged
	}
	return theirs, err
}

// A sharedError is an error that every member of a side gets, and that leaves its communicator usable.
type sharedError struct{ error }

func (r sharedError) Unwrap() error { return r.error }

// A reply is what a leader tells its members.
type reply[T any] struct {
	Value T
	Error string
	Cause int // in causes
}

var causes = [...]error{core.ErrAbandoned, core.ErrInvalid, core.ErrUnreachable, errHungUp, core.ErrProcFailed, core.ErrClosed}

func causeOf(err error) int {
	return slices.IndexFunc(causes[:], func(cause error) bool { return errors.Is(err, cause) })
}

// A relayedError is the leader's error as the other members get it.
type relayedError struct {
	text  string
	cause error
}

func (e relayedError) Error() string { return e.text }
func (e relayedError) Unwrap() error { return e.cause }

// round gathers every member's value at the leader, calls lead there, and returns its result at all members.
func round[In, Out any](ctx context.Context, p Side, mine In, lead func(context.Context, []In) (Out, error)) (Out, error) {
	var r reply[Out]
	var leadErr error
	encoded, _ := json.Marshal(mine)
	encoded, err := p.Members.Relay(ctx, p.Kind, p.Leader, encoded, func(ctx context.Context, all [][]byte) []byte {
		values := make([]In, len(all))
		for rank := range all {
			leadErr = errors.Join(leadErr, json.Unmarshal(all[rank], &values[rank]))
		}
		if leadErr == nil {
			r.Value, leadErr = lead(ctx, values)
		}
		if leadErr != nil {
			r.Error, r.Cause = leadErr.Error(), max(causeOf(leadErr), 0)
		}
		encoded, _ := json.Marshal(r)
		return encoded
	})
	if err == nil && p.Members.Rank != p.Leader {
		err = json.Unmarshal(encoded, &r)
	}
	switch {
	case err != nil:
	case leadErr != nil:
		err = sharedError{leadErr}
	case r.Error != "":
		err = sharedError{relayedError{r.Error, causes[uint(r.Cause)%uint(len(causes))]}}
	}
	return r.Value, err
}
