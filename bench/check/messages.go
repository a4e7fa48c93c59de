package check

import (
	"context"
	"slices"
)

const (
	longestChecked  = 1<<20 + 1
	longestAbridged = 64<<10 + 1
	// reuses is more than a buffer needs before verbs reads it in place.
	reuses = 8
)

// messageSizes lie on both sides of each length at which a protocol changes. Some limits are the last length of one
// protocol and some the first of the next, so the short ones have three sizes.
var messageSizes = []int{
	0, 1,
	128, 256, // verbs sends inline up to about 200 B
	4<<10 - 1, 4 << 10, 4<<10 + 1, // tcp's copies, and ob1's bursts
	8<<10 - 1, 8 << 10, 8<<10 + 1, // the eager limit of verbs and of cm
	16<<10 - 1, 16 << 10, 16<<10 + 1, // verbs reads in place; shm's least eager limit
	32<<10 - 1, 32 << 10, 32<<10 + 1, // ob1's least stripe, and shm's chunks
	64<<10 - 1, 64 << 10, 64<<10 + 1, // tcp's eager limit; verbs stripes
	128 << 10, 128<<10 + 1, // shm_eager_limit
	256<<10 + 1,    // ob1's longest stripe, and shm's longest chunk
	longestChecked, // the pieces of verbs and of cm
}

// repeatedSizes are sent from the same buffer until verbs reads it in place: in one piece, and in stripes.
var repeatedSizes = slices.Repeat([]int{16<<10 + 1, 64<<10 + 1}, reuses)

func (x *exchange) checkMessages(ctx context.Context) error {
	for _, m := range []memory{fresh, reused, allocated} {
		sizes := messageSizes
		if m == reused {
			sizes = slices.Concat(repeatedSizes, sizes)
		}
		for _, size := range sizes {
			if x.skips(size) {
				continue
			}
			if err := x.swap(ctx, m, size); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o order) skips(size int) bool { return o.Abridged && size > longestAbridged }

// swap sends one checked message each way.
func (x *exchange) swap(ctx context.Context, m memory, size int) error {
	x.begin("a message of %d bytes in %s", size, m)
	send, recv := x.take(m, size)
	mine, theirs := x.nextContents(size)
	mine.Fill(send)
	theirs.FillInverted(recv)
	_, err := x.comm.Sendrecv(ctx, x.peer, dataTag, send, x.peer, dataTag, recv)
	if err == nil {
		x.verify(recv, theirs)
	}
	return err
}
