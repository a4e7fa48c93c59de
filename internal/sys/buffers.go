package sys

// Buffers finds the pending operations that have a buffer in some memory, in amortised logarithmic time. It knows an
// operation by the field that holds its buffer, which must be nil once the operation has finished.
//
// It keeps nothing until it is asked. Then it indexes all operations, and follows the new ones until that has cost as much
// as starting afresh would. So a program that seldom asks pays one branch for each operation. The zero Buffers is ready.
type Buffers struct {
	allowance int              // how many more operations it will follow
	fresh     []*[]byte        // those that are yet to be indexed
	index     Index[[]*[]byte] // under the first byte of their buffers; some have finished since
}

const leastAllowance = 1024

// Note is called for each operation that starts, or that is given another buffer.
func (b *Buffers) Note(field *[]byte) {
	if b.allowance > 0 {
		b.follow(field)
	}
}

//go:noinline
func (b *Buffers) follow(field *[]byte) {
	b.fresh = append(b.fresh, field)
	b.allowance--
	if b.allowance == 0 {
		*b = Buffers{}
	}
}

// AnyIn reports whether a buffer starts in memory. It may call survey, which visits every pending operation, and returns how
// many places it has searched for them.
func (b *Buffers) AnyIn(memory []byte, survey func(visit func(field *[]byte)) (places int)) bool {
	if b.allowance == 0 {
		b.restart(survey)
	}
	for _, field := range b.fresh {
		b.add(field)
	}
	clear(b.fresh)
	b.fresh = b.fresh[:0]

	start, end := Address(memory), Address(memory)+uintptr(len(memory))
	for s := b.index.after(start); s != nil && s.start < end; s = b.index.after(start) {
		for ; len(s.value) > 0; s.value = s.value[1:] {
			if Overlap(*s.value[0], memory) {
				return true
			}
		}
		b.index.remove(s)
	}
	return false
}

func (b *Buffers) restart(survey func(func(*[]byte)) int) {
	operations := 0
	places := survey(func(field *[]byte) {
		operations++
		b.add(field)
	})
	b.allowance = leastAllowance + 2*(places+operations)
}

func (b *Buffers) add(field *[]byte) {
	buf := *field
	if len(buf) == 0 {
		return
	}
	if s := b.index.after(Address(buf)); s != nil && s.start == Address(buf) {
		s.value = append(s.value, field)
	} else {
		b.index.Add(buf[:1], []*[]byte{field})
	}
}
