package coll

// segmentSize is the unit in which a long scan is pipelined through the members.
const segmentSize = 64 << 10

// scanFrom leaves each member from first on with the reduction of those from first to itself.
// result is mine, or does not overlap it.
func (t *team) scanFrom(first int, mine, result []byte, op *operation) {
	next := func(distance int) int {
		if t.me+distance < t.size {
			return t.me + distance
		}
		return noPeer
	}
	if t.me == first {
		t.copy(result, mine)
	}

	// A pipeline moves each byte only once, but needs one segment for each member to fill it.
	if len(mine) >= segmentSize*t.size {
		length := op.whole(segmentSize)
		spare := t.bytes(length)
		for start := 0; start < len(mine); start += length {
			end := min(start+length, len(mine))
			if t.me > first {
				t.combineWith(noPeer, nil, t.me-1, result[start:end], mine[start:end], spare, op)
			}
			t.startSend(next(1), result[start:end])
		}
		t.wait()
		return
	}

	spare := t.bytes(len(mine))
	for distance := 1; distance < t.size-first; distance *= 2 {
		if t.me-distance < first {
			t.send(next(distance), mine)
			continue
		}
		t.combineWith(next(distance), mine, t.me-distance, result, mine, spare, op)
		mine = result
	}
}

// exscanAmong is a scan of operands that have each moved up by one member.
func (t *team) exscanAmong(mine, result []byte, op *operation) {
	to, before := t.me+1, t.bytes(len(mine))
	if to == t.size {
		to = noPeer
	}
	t.exchange(to, mine, t.me-1, before)
	if t.me > 0 && t.err == nil {
		t.scanFrom(1, before, result, op)
	}
}
