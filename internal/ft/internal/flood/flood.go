// Package flood is reliable broadcast by flooding, as a state machine with no I/O and no clock.
//
// A member that has the news tells the members at each power-of-two distance, so that all have it in O(log n) steps. It
// also tells its nearest remaining neighbour in each direction. That alone reaches every member, whichever ones fail,
// as long as each failure starts a new round.
package flood

// A Flood is one member's part in spreading one piece of news.
type Flood struct {
	size, me int
	tell     func(member int, round uint64)

	round    uint64 // 0 until there is news
	gone     map[int]bool
	skipped  map[int]bool // those that were out of reach in this round
	answered map[int]bool // has an entry for each member that was told in this round
}

// New returns a flood that has no news yet. tell must not call it.
func New(size, me int, tell func(member int, round uint64)) *Flood {
	return &Flood{size: size, me: me, tell: tell, gone: map[int]bool{}}
}

// Spread starts a round.
func (f *Flood) Spread() {
	f.round++
	f.answered, f.skipped = map[int]bool{}, map[int]bool{}
	f.tellNeighbours()
	for distance := 1; distance < f.size; distance *= 2 {
		f.include((f.me + distance) % f.size)
		f.include((f.me + f.size - distance) % f.size)
	}
}

// Include tells a member, if there is news that has not reached it in this round.
func (f *Flood) Include(member int) {
	if f.skipped[member] {
		delete(f.skipped, member)
		delete(f.answered, member)
	}
	f.include(member)
}

// Skip records that a member is out of reach, and reports whether the news has missed it for that. The next round tells it again.
func (f *Flood) Skip(member int) (missed bool) {
	if answered, told := f.answered[member]; !told || answered {
		return false
	}
	f.skipped[member] = true
	f.tellNeighbours()
	return true
}

func (f *Flood) include(member int) {
	if _, told := f.answered[member]; f.round > 0 && !told && !f.gone[member] {
		f.answered[member] = false
		f.tell(member, f.round)
	}
}

// Answer records that a member has the news, and is spreading it.
func (f *Flood) Answer(member int, round uint64) {
	if _, told := f.answered[member]; told && round == f.round {
		f.answered[member] = true
	}
}

// Lose records that a member is gone.
func (f *Flood) Lose(member int) {
	f.gone[member] = true
	f.tellNeighbours()
}

// Unanswered returns the members that were told, and have neither answered nor been passed over.
func (f *Flood) Unanswered() (members []int) {
	for member, answered := range f.answered {
		if !answered && !f.passesOver(member) {
			members = append(members, member)
		}
	}
	return members
}

// Settled reports whether none is Unanswered.
func (f *Flood) Settled() bool { return f.Unanswered() == nil }

func (f *Flood) passesOver(member int) bool { return f.gone[member] || f.skipped[member] }

// tellNeighbours tells the nearest remaining member in each direction. It does not look past one that answered before
// it left, or the last members of an ending job would each contact all the others.
func (f *Flood) tellNeighbours() {
	for _, step := range [...]int{1, f.size - 1} {
		for member := (f.me + step) % f.size; member != f.me; member = (member + step) % f.size {
			if f.answered[member] || !f.passesOver(member) {
				f.include(member)
				break
			}
		}
	}
}
