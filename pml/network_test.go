package pml_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/mtl"
)

// A network is a matching transport in memory. It takes every liberty that the contract allows: it refuses
// work at random, and completes out of order. It panics if cm goes past a limit.
type network struct {
	limits mtl.Limits

	mu        sync.Mutex
	random    *rand.Rand
	ends      []*end
	cut       bool // sends are refused for good
	matched   int  // short messages that a receive for one sender took
	connected int
	open      int
}

type end struct {
	*network
	number       int
	posted, kept []transfer
	done, polled []mtl.Completion
}

type transfer struct {
	op           mtl.Op
	bits, ignore uint64
	buf          []byte
}

func newNetwork() *network {
	return &network{limits: mtl.Limits{Bits: mtl.LeastBits, Inject: 40, Message: 256, Receives: 8}, random: rand.New(rand.NewPCG(1, 2))}
}

func (n *network) component(name string, priority int) mtl.Component {
	return mtl.Component{Name: name, Priority: func(param.Values) int { return priority }, Open: func(mtl.Config) (mtl.Transport, error) {
		defer n.lock()()
		n.ends = append(n.ends, &end{network: n, number: len(n.ends)})
		n.open++
		return n.ends[len(n.ends)-1], nil
	}}
}

func (n *network) lock() (unlock func()) {
	n.mu.Lock()
	return n.mu.Unlock
}

func (n *network) count(field *int) int {
	defer n.lock()()
	return *field
}

func (e *end) Limits() mtl.Limits { return e.limits }

// Address is longer than one record.
func (e *end) Address() []byte { return fmt.Appendf(nil, "%01400d", e.number) }

func (e *end) Connect(address []byte) (mtl.Peer, error) {
	defer e.lock()()
	e.connected++
	number, err := strconv.Atoi(string(address))
	return mtl.Peer(number), err
}

func (*end) Disconnect(mtl.Peer) {}

func (e *end) refuses(bits uint64, size, limit int) bool {
	if bits>>e.limits.Bits != 0 || size > limit {
		panic(fmt.Sprintf("%d bytes with the bits %#x", size, bits))
	}
	return e.random.IntN(8) == 0
}

func (e *end) send(to mtl.Peer, bits uint64, buf []byte, limit int) bool {
	if e.refuses(bits, len(buf), limit) || e.cut {
		return false
	}
	e.ends[to].kept = append(e.ends[to].kept, transfer{bits: bits, buf: bytes.Clone(buf)})
	return true
}

func (e *end) Inject(to mtl.Peer, bits uint64, payload []byte) (bool, error) {
	defer e.lock()()
	return e.send(to, bits, payload, e.limits.Inject), nil
}

func (e *end) Send(op mtl.Op, to mtl.Peer, bits uint64, buf []byte) (taken bool, _ error) {
	defer e.lock()()
	taken = e.send(to, bits, buf, e.limits.Message)
	if taken {
		e.done = append(e.done, mtl.Completion{Op: op})
	}
	return taken, nil
}

func (e *end) Recv(op mtl.Op, bits, ignore uint64, buf []byte) (bool, error) {
	defer e.lock()()
	if e.refuses(bits|ignore, len(buf), e.limits.Message) {
		return false, nil
	} else if len(e.posted) == e.limits.Receives {
		return false, errors.New("too many receives")
	}
	e.posted = append(e.posted, transfer{op, bits, ignore, buf})
	e.match()
	return true, nil
}

func (e *end) match() {
	e.kept = slices.DeleteFunc(e.kept, func(m transfer) bool {
		i := slices.IndexFunc(e.posted, func(r transfer) bool { return (r.bits^m.bits)&^r.ignore == 0 })
		if i < 0 {
			return false
		}
		r := e.posted[i]
		e.posted = slices.Delete(e.posted, i, i+1)
		if r.bits != 0 && r.ignore != 0 {
			e.matched++
		}
		e.done = append(e.done, mtl.Completion{Op: r.op, Bits: m.bits, Len: copy(r.buf[:len(m.buf):len(r.buf)], m.buf)})
		return true
	})
}

func (e *end) Cancel(op mtl.Op) bool {
	defer e.lock()()
	e.match()
	before := len(e.posted)
	e.posted = slices.DeleteFunc(e.posted, func(r transfer) bool { return r.op == op })
	return len(e.posted) < before
}

func (e *end) Poll() []mtl.Completion {
	defer e.lock()()
	e.match()
	e.polled, e.done = e.done, e.polled[:0]
	e.random.Shuffle(len(e.polled), func(i, j int) { e.polled[i], e.polled[j] = e.polled[j], e.polled[i] })
	return e.polled
}

func (*end) Descriptor() int { return -1 }

func (e *end) Arm() bool {
	defer e.lock()()
	return len(e.done) == 0
}

func (e *end) Close() error {
	defer e.lock()()
	e.posted = nil
	e.open--
	return nil
}
