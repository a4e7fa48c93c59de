package base

import (
	"errors"

	"github.com/volley/volley/internal/param"
)

const leastBudget, mostBudget = 4 << 10, 1 << 30

var budgetParam = param.New("eager_budget", "4MiB",
	"How much each peer may send this rank before it is received. Past that, sends wait for their receives.",
	param.Size(leastBudget, mostBudget))

// messageOverhead is what holding a message costs beyond its payload, rounded up.
const messageOverhead = 256

// Cost is the credit that a message takes until it has matched, if it is sent before its receiver asks for it.
func Cost(length int) int { return length + messageOverhead }

// An Account is the credit between this process and one peer, in both directions.
type Account struct {
	Granted, Credit int // the peer's budget, and what is left of it
	budget          int // this process's
	Held            int // what the peer has spent of that, and has not been given back
	untilRepay      int // how much of Held must be freed before it is
}

var (
	errOverBudget   = errors.New("more unasked data than the budget allows")
	errExcessCredit = errors.New("more credit than was spent")
)

// Affords reports whether there is credit for a message.
func (a *Account) Affords(length int) bool { return Cost(length) <= a.Credit }

// AffordsEager reports whether a message can go now, in one frame.
func (p *Peer) AffordsEager(length int) bool { return length <= p.Eager && p.Affords(length) }

// Spend takes the credit for a message that it Affords.
func (a *Account) Spend(length int) { a.Credit -= Cost(length) }

// Deposit takes credit that the peer has returned.
func (a *Account) Deposit(amount int) error {
	a.Credit += amount
	if a.Credit > a.Granted {
		return errExcessCredit
	}
	return nil
}

// Covers reports whether Charge would succeed.
func (a *Account) Covers(length int) bool { return a.Held+Cost(length) <= a.budget }

// Charge accounts for a message that has arrived unasked.
func (a *Account) Charge(length int) error {
	a.Held += Cost(length)
	if a.Held > a.budget {
		return errOverBudget
	}
	return nil
}

// Refund undoes Charge. Credit goes back to the peer a quarter of the budget at a time.
func (p *Peer) Refund(length int) {
	p.untilRepay -= length + messageOverhead
	if p.untilRepay <= 0 {
		p.repay()
	}
}

// Owed is the part of Held that is free again.
func (a *Account) Owed() int { return a.budget/4 - a.untilRepay }

func (p *Peer) repay() {
	p.Protocol.ReturnCredit(p.Owed())
	p.Held, p.untilRepay = p.Held-p.Owed(), p.budget/4
}
