package core

import (
	"errors"
	"fmt"
	"strings"

	"github.com/volley/volley/internal/plain"
)

// The sentinels that the root package exports and documents.
var (
	ErrTruncated   = errors.New("volley: message longer than the buffer")
	ErrProcFailed  = errors.New("volley: peer failed")
	ErrPeerClosed  = errors.New("volley: peer closed")
	ErrUnreachable = errors.New("volley: no transport reaches the peer")
	ErrRevoked     = errors.New("volley: communicator revoked")
	ErrAbandoned   = errors.New("volley: a member left a collective early")
	ErrPending     = errors.New("volley: operation still pending")
	ErrCanceled    = errors.New("volley: operation withdrawn")
	ErrInDoubt     = errors.New("volley: the atomic may have taken effect, but its result is lost")
	ErrClosed      = errors.New("volley: closed")
	ErrInvalid     = errors.New("volley: invalid argument")
)

// Invalidf returns an ErrInvalid that names its cause.
func Invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// OpError is what operations return. It unwraps to a sentinel or to a context's error.
type OpError struct {
	Op        string
	Rank, Tag int    // ProcNull and AnyTag where the operation has none
	Host      string // the peer's, where there is one
	Err       error
}

// Error reads like "volley: recv (rank 3 on node7, tag 5): peer failed".
func (e *OpError) Error() string {
	var about []string
	switch {
	case e.Rank == AnySource:
		about = append(about, "any source")
	case e.Host != "":
		about = append(about, fmt.Sprintf("rank %d on %s", e.Rank, e.Host))
	case e.Rank != ProcNull:
		about = append(about, fmt.Sprintf("rank %d", e.Rank))
	}
	if e.Tag != AnyTag {
		about = append(about, fmt.Sprintf("tag %d", e.Tag))
	}
	op := e.Op
	if about != nil {
		op += " (" + strings.Join(about, ", ") + ")"
	}
	// A host's name and a cause may be a peer's words.
	return plain.Lines("volley: " + op + ": " + strings.TrimPrefix(fmt.Sprint(e.Err), "volley: "))
}

// Unwrap returns the cause.
func (e *OpError) Unwrap() error { return e.Err }

// FirstError is cmp.Or for the message path, where that would cost a call for each nil.
func FirstError(a, b, c error) error {
	switch {
	case a != nil:
		return a
	case b != nil:
		return b
	}
	return c
}
