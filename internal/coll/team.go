package coll

// A team is the members among whom an algorithm runs, numbered from 0.
type team struct {
	*call
	size, me int
	ranks    []int // each member's rank in the communicator; nil if that is its number
	shift    int   // added to a number, modulo size, before it indexes ranks

	substitute, replaced int // the rank substitute takes the place of the rank replaced
}

// noPeer is like MPI_PROC_NULL: a send to it or a receive from it does nothing.
const noPeer = -1

func (t *team) rank(number int) int {
	number += t.shift
	if number >= t.size {
		number -= t.size
	}
	if t.ranks == nil {
		return number
	}
	if rank := t.ranks[number]; rank != t.replaced {
		return rank
	}
	return t.substitute
}

// after and before return the member at a distance round the ring, which is at most the team's size.

func (t *team) after(distance int) int {
	if member := t.me + distance; member < t.size {
		return member
	}
	return t.me + distance - t.size
}

func (t *team) before(distance int) int { return t.after(t.size - distance) }

// from returns the team numbered so that root is 0.
func (t team) from(root int) team {
	t.shift, t.me = root, t.before(root)
	return t
}

// startSend and startRecv begin transfers, which wait finishes.

func (t *team) startSend(to int, buf []byte) {
	switch {
	case t.err != nil || to == noPeer:
	case t.recorder != nil && t.recorder.behind:
		t.recorder.record(sendStep, t.rank(to), nil, buf)
	default:
		t.isend(t.rank(to), buf)
	}
}

func (t *team) startRecv(from int, buf []byte) {
	switch {
	case t.err != nil || from == noPeer:
	case t.recorder != nil:
		t.recorder.record(startRecvStep, t.rank(from), buf, nil)
	default:
		t.irecv(t.rank(from), buf)
	}
}

// exchange sends, receives, and finishes all that was started.
func (t *team) exchange(to int, out []byte, from int, in []byte) {
	t.startSend(to, out)
	t.recv(from, in)
}

// send and recv also finish all that was started.

func (t *team) send(to int, buf []byte) {
	t.startSend(to, buf)
	t.wait()
}

func (t *team) recv(from int, buf []byte) {
	switch {
	case t.err != nil || from == noPeer:
	case t.recorder != nil:
		t.recorder.record(recvStep, t.rank(from), buf, nil)
		return
	case t.overlaps:
		t.irecv(t.rank(from), buf)
	default:
		rank := t.rank(from)
		status, err := t.messages.Recv(t.ctx, rank, t.tag, buf)
		t.check(rank, len(buf), status, err)
	}
	t.wait()
}
