// Package volley passes messages between the processes of a parallel job over shared memory, RDMA
// or TCP, with MPI's matching rules and Go's manners.
//
// Rules that hold for every call:
//   - Everything is safe for concurrent use. Collectives on one Comm are the exception: all members
//     start them in the same order, and none starts during a blocking one. [Comm.Barrier] has their rules.
//   - A buffer belongs to the library from the start of an operation until it completes. Of all
//     errors only [ErrPending] means "not yet". After completion nothing writes to the buffer,
//     and later changes to it reach no receiver.
//   - Messages from one sender on one [Comm] match in the order they were started, and a message
//     matches the earliest posted receive that fits.
//   - Operations advance without further calls. One peer's backlog never delays another's.
//   - A blocking send or receive that returns its context's error had no effect: nothing is
//     delivered and nothing is consumed. A transfer that has matched runs to its end, and a result
//     beats an ended context. Withdrawing a send that was announced takes the peer's answer, so a
//     stopped peer delays it until it resumes or fails. For a hard bound use [Comm.TrySend], or
//     [Comm.Isend] and [Request.Wait].
//   - Nothing waits for a peer that is gone, and a peer's fault never panics or exits. Messages
//     that fully arrived stay receivable after their sender closes or fails.
//   - A fault that is shorter than the parameter failure_timeout is only a pause. [ErrUnreachable] is
//     never remembered: the next call tries afresh.
package volley
