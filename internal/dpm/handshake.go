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
)

// A Party is one member's view of its side of a meeting.
type Party struct {
	Kind     coll.Kind
	Members  *coll.Comm
	Recovery *ft.Comm
	Group    core.Group
	Leader   int

	// Expect prepares for the communicator that a number names, until done is called. Make makes it.
	Expect func(nonce uint64) (done func())
	Make   func(nonce uint64, remote core.Group)
}

// A Wire joins the two leaders. Other members never use theirs.
type Wire interface {
	// Swap sends a message and returns the other leader's.
	Swap(ctx context.Context, message []byte) ([]byte, error)
	// Far reports whether the other leader may be on another host. It is right once Swap has returned.
	Far() bool
}

// A hello opens a meeting.
type hello struct {
	Nonce uint64
	Wide  bool // some member listens for other hosts, so all must
	Group []byte
}

// Meet introduces a party to another. It takes three rounds, in each of which the leaders swap what their
// members have given them:
//
//  1. Who is there. Each member then finishes any parting from them that it had begun.
//  2. Their cards. Each learns them, and forgets links that the others have parted from.
//  3. Nothing, to acknowledge that all are ready.
func (s *Service) Meet(ctx context.Context, p Party, wire Wire) (err error) {
	met, err := round(ctx, p, s.isWide(), func(ctx context.Context, wide []bool) (hello, error) {
		ours := hello{rand.Uint64(), slices.Contains(wide, true), core.AppendGroup(nil, p.Group)}
		theirs, err := swap(ctx, wire, ours)
		return hello{ours.Nonce + theirs.Nonce, ours.Wide || theirs.Wide || err == nil && wire.Far(), theirs.Group}, err
	})
	if err != nil {
		return err
	}
	remote, err := core.ParseGroup(met.Group)
	if err != nil {
		return refusal{fmt.Errorf("%w: %w", core.ErrProcFailed, err)}
	}
	var strangers []core.Name
	for name := range remote.All() {
		if p.Group.Has(name) {
			return refusal{core.Invalidf("%v is on both sides", name)}
		} else if name.Job != s.Directory.Self().Job {
			strangers = append(strangers, name)
		}
	}
	release := s.Hold(remote)
	defer p.Expect(met.Nonce)()
	if err = s.acquaint(ctx, p, wire, strangers, met.Wide); err == nil {
		p.Make(met.Nonce, remote)
	}
	if release(); err != nil {
		s.part(strangers)
	}
	return err
}

func (s *Service) acquaint(ctx context.Context, p Party, wire Wire, strangers []core.Name, wide bool) error {
	err := s.Layer.Forget(ctx, strangers)
	s.Directory.Admit(strangers) // one that holds an older communicator may connect at any time
	if err == nil && wide {
		err = s.widen()
	}
	if err != nil {
		p.Members.Abandon()
		return err
	}
	cards, err := round(ctx, p, s.Directory.Card(), func(ctx context.Context, ours []directory.Card) ([]directory.Card, error) {
		return swap(ctx, wire, ours)
	})
	if err != nil {
		return err
	}
	if err := s.Layer.Forget(ctx, strangers); err != nil {
		p.Members.Abandon()
		return err
	}
	s.Directory.Learn(cards)
	s.Notices.Flush() // so that no fate of theirs is left over from an earlier meeting
	_, err = round(ctx, p, struct{}{}, func(ctx context.Context, _ []struct{}) (struct{}, error) { return swap(ctx, wire, struct{}{}) })
	return err
}

func swap[T any](ctx context.Context, wire Wire, ours T) (theirs T, err error) {
	message, _ := json.Marshal(ours) // which is plain data
	if message, err = wire.Swap(ctx, message); err != nil {
		return theirs, err
	}
	if json.Unmarshal(message, &theirs) != nil { // whose error could quote a secret
		err = fmt.Errorf("%w: the other side's leader sent a damaged message", core.ErrProcFailed)
	}
	return theirs, err
}

// A refusal is an error that every member of a party has, and that leaves its collectives sound.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// A reply is what a leader tells its members.
type reply[T any] struct {
	Value T
	Error string
	Cause int // in causes
}

var causes = [...]error{core.ErrAbandoned, core.ErrInvalid, core.ErrUnreachable, core.ErrProcFailed, core.ErrClosed}

func causeOf(err error) int {
	return slices.IndexFunc(causes[:], func(cause error) bool { return errors.Is(err, cause) })
}

// A relayedError stands for the leader's at the other members.
type relayedError struct {
	text  string
	cause error
}

func (e relayedError) Error() string { return e.text }
func (e relayedError) Unwrap() error { return e.cause }

// round gives the leader every member's value, and all of them what it makes of those.
func round[In, Out any](ctx context.Context, p Party, mine In, lead func(context.Context, []In) (Out, error)) (Out, error) {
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
		err = refusal{leadErr}
	case r.Error != "":
		err = refusal{relayedError{r.Error, causes[uint(r.Cause)%uint(len(causes))]}}
	}
	return r.Value, err
}
