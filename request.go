package volley

import (
	"context"

	"github.com/volley/volley/internal/request"
)

// A Request is a small handle to an operation in flight. One goroutine collects its result, with
// Wait, Test, [WaitAll] or [WaitAny], which recycles it: later use may return [ErrInvalid] and
// never affects another operation. One that nobody collects still completes, and leaks nothing.
// The zero Request stands for no operation, and waiting for it returns at once.
type Request request.Handle

var nullRequest = Request(request.Result(nullStatus, nil))

// nullOrFailed is the Request of an operation whose rank is ProcNull, unless it has an error.
func nullOrFailed(err error) Request {
	if err != nil {
		return Request(request.Result(Status{}, err))
	}
	return nullRequest
}

// Wait collects the result. For a send, the Status is the one that its receiver sees.
//
// If ctx ends first, Wait, [WaitAll] and [WaitAny] return an error that is both [ErrPending] and
// ctx's, and the operation goes on.
func (r Request) Wait(ctx context.Context) (Status, error) { return request.Handle(r).Wait(ctx) }

// Test makes progress, and collects the result if there is one. It neither waits nor allocates.
func (r Request) Test() (st Status, done bool, err error) { return request.Handle(r).Test() }

// Done is closed on completion, for use in select. It allocates the channel, and costs a switch of goroutines.
func (r Request) Done() <-chan struct{} { return request.Handle(r).Done() }

// Cancel asks to withdraw the operation. If that works, its result is [ErrCanceled].
func (r Request) Cancel() { request.Handle(r).Cancel() }

// WaitAll zeroes each element that it collects and returns at the first error, so the non-zero
// elements are still the caller's to collect.
func WaitAll(ctx context.Context, reqs []Request) error { return request.WaitAll(ctx, reqs) }

// WaitAny collects one request and zeroes its element. It skips zero elements, and returns index
// -1 if all are zero or if ctx ends first.
func WaitAny(ctx context.Context, reqs []Request) (index int, st Status, err error) {
	return request.WaitAny(ctx, reqs)
}
