package volley

import "github.com/volley/volley/internal/core"

// The causes that an [OpError] wraps. Test for them with errors.Is.
var (
	ErrTruncated   = core.ErrTruncated   // the message was longer than the buffer, which holds its start
	ErrProcFailed  = core.ErrProcFailed  // the peer died, was silent for failure_timeout, or its connection broke
	ErrPeerClosed  = core.ErrPeerClosed  // the peer called Close
	ErrUnreachable = core.ErrUnreachable // no transport reaches the peer just now; the error lists what was tried, and the next call tries afresh
	ErrRevoked     = core.ErrRevoked     // the communicator was revoked
	ErrAbandoned   = core.ErrAbandoned   // a member left a collective early
	ErrPending     = core.ErrPending     // the wait ended, but the operation goes on
	ErrCanceled    = core.ErrCanceled    // the operation was withdrawn, and had no effect
	ErrInDoubt     = core.ErrInDoubt     // an RDMA link broke while its adapter had an atomic, which may have taken effect; the peer is still there
	ErrClosed      = core.ErrClosed      // this process has closed
	ErrInvalid     = core.ErrInvalid     // a bad argument or parameter, which the error names
)

// OpError is what operations return. It unwraps to a sentinel above or to a context's error.
//
//	type OpError struct {
//		Op        string
//		Rank, Tag int    // ProcNull and AnyTag where the operation has none
//		Host      string // the peer's, where there is one
//		Err       error
//	}
type OpError = core.OpError

// processError is an OpError that concerns no one peer.
func processError(op string, err error) error {
	if err == nil {
		return nil
	}
	return &OpError{Op: op, Rank: ProcNull, Tag: AnyTag, Err: err}
}
