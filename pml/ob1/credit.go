package ob1

import (
	"encoding/binary"
	"errors"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/pml/ob1/wire"
)

const leastBudget, mostBudget = 4 << 10, 1 << 30

var budgetParam = param.New("eager_budget", "4MiB",
	"How much each peer may send this rank before it is received. Past that, sends wait for their receives.",
	param.Size(leastBudget, mostBudget))

// messageOverhead is what holding a message costs beyond its payload, rounded up.
const messageOverhead = 256

func cost(length int) int { return length + messageOverhead }

// An account is the credit between this process and one peer, in both directions.
type account struct {
	granted, credit int // the peer's budget, and what is left of it
	held, owed      int // of this process's budget: what the peer has spent, and the part that is free again
}

// budgetSize is how much of a greeting the budget takes. The choice of layer follows.
const budgetSize = 4

// open reads the budget from a peer's greeting. Without a sound one, every message is announced.
func (a *account) open(greeting []byte) {
	if len(greeting) >= budgetSize {
		a.granted = int(min(binary.LittleEndian.Uint32(greeting), mostBudget))
		a.credit = a.granted
	}
}

// longest is the most that one message may ever take. A quarter of the budget can be on its way
// back for good, so it has to be less than the rest.
func (a *account) longest() int { return a.granted / 2 }

var (
	errOverdrawn = errors.New("more unasked data than the budget allows")
	errWindfall  = errors.New("more credit than was spent")
)

// covers reports whether charge would succeed.
func (p *peer) covers(length int) bool { return p.account.held+cost(length) <= p.layer.budget }

// charge accounts for a message that has arrived unasked.
func (p *peer) charge(length int) error {
	if p.account.held += cost(length); p.account.held > p.layer.budget {
		return errOverdrawn
	}
	return nil
}

// refund undoes charge, and gives credit back in batches.
func (p *peer) refund(length int) {
	if p.account.owed += cost(length); p.account.owed >= p.layer.budget>>2 {
		p.repay()
	}
}

func (p *peer) repay() {
	a := &p.account
	p.tell(wire.Header{Kind: wire.Credit, Length: a.owed})
	a.held, a.owed = a.held-a.owed, 0
}

func (a *account) deposit(amount int) error {
	if a.credit += amount; a.credit > a.granted {
		return errWindfall
	}
	return nil
}
