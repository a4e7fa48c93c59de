package coll

import "github.com/volley/volley/internal/sys"

// segmentSize is the unit in which a long scan is pipelined through the members.
const segmentSize = 64 << 10

// scanFrom leaves each member from first on with the reduction of those from first to itself.
// result is mine, or does not overlap it.
func scanFrom[T any](t *team, first int, mine, result []T, op Op[T]) {
	next := func(distance int) int {
		if t.me+distance < t.size {
			return t.me + distance
		}
		return noPeer
	}
	if t.me == first {
		copyOf(t, result, mine)
	}

	// A pipeline moves each byte only once, but needs one segment for each member to fill it.
	if size := sys.Sizeof[T](); len(mine)*size >= segmentSize*t.size {
		length := max(segmentSize/size, 1)
		spare := scratchOf[T](t, length)
		for start := 0; start < len(mine); start += length {
			end := min(start+length, len(mine))
			if t.me > first {
				combineWith(t, noPeer, nil, t.me-1, result[start:end], mine[start:end], spare, op)
			}
			t.startSend(next(1), sys.Bytes(result[start:end]))
		}
		t.wait()
		return
	}

	spare := scratchOf[T](t, len(mine))
	for distance := 1; distance < t.size-first; distance *= 2 {
		if t.me-distance < first {
			t.send(next(distance), sys.Bytes(mine))
			continue
		}
		combineWith(t, next(distance), mine, t.me-distance, result, mine, spare, op)
		mine = result
	}
}

// exscanAmong is a scan of operands that have each moved up by one member.
func exscanAmong[T any](t *team, mine, result []T, op Op[T]) {
	to, before := t.me+1, scratchOf[T](t, len(mine))
	if to == t.size {
		to = noPeer
	}
	t.exchange(to, sys.Bytes(mine), t.me-1, sys.Bytes(before))
	if t.me > 0 && t.err == nil {
		scanFrom(t, 1, before, result, op)
	}
}
