// Package agree is agreement among members that may fail at any time, as a state machine with no I/O and no clock.
//
// Values are merged up a tree. The root's proposal goes down, acknowledgements come up, and then the decision goes
// down. The tree skips members that are gone, and its root is the lowest member that remains.
//
// No member decides before all remaining members hold the proposal. A later root therefore holds it too, and proposes
// it again, and a member never replaces a proposal with an earlier root's. So every member that decides, even one that
// then dies, decides the same value. A member that has decided need not answer again: the others treat it as gone.
//
// A member always sends to those that it waits for, and relies on the caller to report if one of them is gone. The
// caller must report only members that will take no further part.
package agree

import (
	"maps"
	"slices"
)

// A Step is a kind of Message.
type Step uint8

// The steps, in their order. Join and Hold go up the tree, and the others down.
const (
	Ask     Step = iota + 1 // the sender waits for the receiver's value
	Join                    // the merged value of the sender's subtree
	Propose                 // the root's proposal
	Hold                    // the sender's whole subtree holds the proposal
	Decide
)

// A Message is one step. From Propose on, Root is the member that proposed Value.
type Message struct {
	Step  Step
	Root  int
	Value Value
}

// A stamp identifies a message among those from one member to another.
type stamp struct {
	step Step
	root int
}

// An Agreement is one member's part in one agreement. It accepts messages even before Begin.
type Agreement struct {
	size, me, radix int
	send            func(to int, m Message)

	begun, decided bool
	value          Value // merged so far, until there is a proposal
	root           int   // the member that proposed value, or none

	gone       map[int]bool
	sent, seen map[int]stamp
}

const none = -1

// New returns an agreement over a tree in which each member has radix children. send must not call it.
func New(size, me, radix int, send func(to int, m Message)) *Agreement {
	return &Agreement{
		size: size, me: me, radix: radix, send: send, value: Value{Flags: ^uint64(0), Timeout: ^uint64(0), allAcked: true}, root: none,
		gone: map[int]bool{}, sent: map[int]stamp{}, seen: map[int]stamp{},
	}
}

// Begin gives this member's own value.
func (a *Agreement) Begin(v Value) {
	a.begun = true
	a.merge(v)
	a.advance()
}

// Lose records that a member is gone. closed says that it is known to have left without failing.
func (a *Agreement) Lose(member int, closed bool) {
	a.gone[member] = true
	if a.root == none {
		a.value.lose(member, closed)
	}
	a.advance()
}

// HasTold reports whether a member has been sent anything, and so whether it matters if that is out of reach.
func (a *Agreement) HasTold(member int) bool { return a.sent[member] != stamp{} }

// Retell sends a member its last message again, if that is still needed.
func (a *Agreement) Retell(member int) {
	delete(a.sent, member)
	a.advance()
}

// Receive takes a message.
func (a *Agreement) Receive(from int, m Message) {
	if a.decided || a.gone[from] {
		return
	}
	if last := a.seen[from]; m.Root > last.root || m.Root == last.root && m.Step > last.step {
		a.seen[from] = stamp{m.Step, m.Root}
	}
	switch {
	case m.Step == Join:
		a.merge(m.Value)
	case m.Step == Decide:
		a.value = m.Value
		a.decide()
	case m.Step != Ask && m.Root > a.root:
		a.value, a.root = m.Value, m.Root
	}
	a.advance()
}

// Decision returns the value once it is decided. Nothing more need be done then.
func (a *Agreement) Decision() (v Value, decided bool) { return a.value, a.decided }

// Waiting returns the members that may be waiting for this one. If it stops early, they must be told.
func (a *Agreement) Waiting() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.seen)), func(member int) bool { return a.gone[member] || a.seen[member].step == Decide })
}

func (a *Agreement) merge(v Value) {
	if a.root == none {
		a.value.merge(v)
	}
}

func (a *Agreement) advance() {
	if !a.begun || a.decided {
		return
	}
	parent, children := a.parent(), a.children(nil, a.me)
	if parent == a.me && a.me != 0 {
		children = a.children(children, 0)
	}
	if a.root == none {
		if all := a.poll(children, stamp{Ask, 0}, stamp{Join, 0}); !all {
			return
		}
		if parent != a.me {
			a.tell(parent, stamp{Join, 0})
			return
		}
	}
	if parent == a.me {
		a.root = max(a.root, a.me)
	}
	switch all := a.poll(children, stamp{Propose, a.root}, stamp{Hold, a.root}); {
	case !all:
	case parent != a.me:
		a.tell(parent, stamp{Hold, a.root})
	default:
		a.decide()
	}
}

// poll sends question to each child that has not yet sent answer, and reports whether all have.
func (a *Agreement) poll(children []int, question, answer stamp) (all bool) {
	all = true
	for _, child := range children {
		if a.seen[child] != answer {
			a.tell(child, question)
			all = false
		}
	}
	return all
}

func (a *Agreement) decide() {
	a.decided = true
	for _, member := range a.Waiting() {
		a.tell(member, stamp{Decide, a.size})
	}
}

func (a *Agreement) tell(member int, s stamp) {
	if a.sent[member] == s {
		return
	}
	a.sent[member] = s
	m := Message{Step: s.step, Root: s.root}
	if s.step != Ask {
		m.Value = a.value
	}
	a.send(member, m)
}

// parent returns the nearest remaining ancestor, or else the root, which may be this member.
func (a *Agreement) parent() int {
	for ancestor := a.me; ancestor > 0; {
		ancestor = (ancestor - 1) / a.radix
		if !a.gone[ancestor] {
			return ancestor
		}
	}
	root := 0
	for a.gone[root] {
		root++
	}
	return root
}

// children appends the nearest remaining descendants of a member, other than this one.
func (a *Agreement) children(found []int, of int) []int {
	for child := of*a.radix + 1; child <= of*a.radix+a.radix && child < a.size; child++ {
		if a.gone[child] {
			found = a.children(found, child)
		} else if child != a.me {
			found = append(found, child)
		}
	}
	return found
}
