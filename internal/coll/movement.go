package coll

import (
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// The collectives that only move data. The root package documents them.

// Barrier returns once every member has called it.
func (c *Comm) Barrier(ctx context.Context) error {
	t, ok := c.begin(ctx, barrier, 0, nil)
	if ok && t.topology() == flat {
		t.disseminate()
	} else if ok {
		allreduceAll[struct{}](t, nil, nil, nil)
	}
	return t.end()
}

// disseminate is the dissemination barrier. After step k, each member has heard from the 2^k members before it.
func (t *team) disseminate() {
	for distance := 1; distance < t.size; distance *= 2 {
		to, from := t.me+distance, t.me-distance
		if to >= t.size {
			to -= t.size
		}
		if from < 0 {
			from += t.size
		}
		t.exchange(to, nil, from, nil)
	}
}

// Bcast copies the root's buf to all.
func Bcast[T any](ctx context.Context, c *Comm, root int, buf []T) error {
	k, bytes := check[T](c), sys.Bytes(buf)
	k.root(root)
	t, ok := c.begin(ctx, bcast, digestOf(root, len(bytes)), k.err)
	if !ok {
		return t.end()
	}
	if s := t.topology(); s.leaders == nil {
		t.bcast(root, bytes)
	} else {
		l := s.levels(t, root)
		if l.leads {
			l.across.bcast(l.acrossRoot, bytes)
		}
		l.local.bcast(l.localRoot, bytes)
	}
	return t.end()
}

// Gather collects equal blocks at the root.
func Gather[T any](ctx context.Context, c *Comm, root int, send, recv []T) error {
	k := check[T](c)
	k.root(root)
	if root == c.Rank {
		k.length("recv", len(recv), len(send)*c.Size)
	}
	t, ok := c.begin(ctx, gather, digestOf(root, len(send)*sys.Sizeof[T]()), k.err)
	if ok {
		t.gather(root, sys.Bytes(send), sys.Bytes(recv))
	}
	return t.end()
}

// Scatter hands out the root's equal blocks.
func Scatter[T any](ctx context.Context, c *Comm, root int, send, recv []T) error {
	k := check[T](c)
	k.root(root)
	if root == c.Rank {
		k.length("send", len(send), len(recv)*c.Size)
	}
	t, ok := c.begin(ctx, scatter, digestOf(root, len(recv)*sys.Sizeof[T]()), k.err)
	if ok {
		t.scatter(root, sys.Bytes(send), sys.Bytes(recv))
	}
	return t.end()
}

// Gatherv has no tree, because only the root knows the counts.
func Gatherv[T any](ctx context.Context, c *Comm, root int, send, recv []T, counts []int) error {
	k := check[T](c)
	k.root(root)
	if root == c.Rank {
		k.length("send", len(send), k.counts("counts", counts, "recv", len(recv)))
	} else {
		counts = nil
	}
	t, ok := c.begin(ctx, gatherv, uint64(root), k.err)
	if ok {
		b := t.countedBlocks(counts, sys.Sizeof[T]())
		t.gatherDirectly(root, sys.Bytes(send), sys.Bytes(recv), &b)
	}
	return t.end()
}

// Scatterv is Gatherv in reverse.
func Scatterv[T any](ctx context.Context, c *Comm, root int, send []T, counts []int, recv []T) error {
	k := check[T](c)
	k.root(root)
	if root == c.Rank {
		k.length("recv", len(recv), k.counts("counts", counts, "send", len(send)))
	} else {
		counts = nil
	}
	t, ok := c.begin(ctx, scatterv, uint64(root), k.err)
	if ok {
		b := t.countedBlocks(counts, sys.Sizeof[T]())
		t.scatterDirectly(root, sys.Bytes(send), sys.Bytes(recv), &b)
	}
	return t.end()
}

// Allgather collects equal blocks at every member.
func Allgather[T any](ctx context.Context, c *Comm, send, recv []T) error {
	k := check[T](c)
	k.length("recv", len(recv), len(send)*c.Size)
	t, ok := c.begin(ctx, allgather, uint64(len(send)*sys.Sizeof[T]()), k.err)
	if ok {
		allgatherEvenly(t, send, recv)
	}
	return t.end()
}

func allgatherEvenly[T any](t *team, send, recv []T) {
	b := evenBlocks(len(recv)*sys.Sizeof[T](), t.size)
	copy(recv[t.me*len(send):], send)
	t.allgather(sys.Bytes(recv), &b)
}

// Allgatherv collects blocks of the given counts at every member.
func Allgatherv[T any](ctx context.Context, c *Comm, send, recv []T, counts []int) error {
	k := check[T](c)
	k.length("send", len(send), k.counts("counts", counts, "recv", len(recv)))
	t, ok := c.begin(ctx, allgatherv, mix(digestOfAll(counts...), uint64(sys.Sizeof[T]())), k.err)
	if ok {
		b := t.countedBlocks(counts, sys.Sizeof[T]())
		copy(block(sys.Bytes(recv), &b, t.me), sys.Bytes(send))
		t.allgather(sys.Bytes(recv), &b)
	}
	return t.end()
}

// Alltoall sends each member its own block.
func Alltoall[T any](ctx context.Context, c *Comm, send, recv []T) error {
	k := check[T](c)
	k.length("recv", len(recv), len(send))
	if k.err == nil && len(send)%c.Size != 0 {
		k.err = core.Invalidf("send has %d elements, which %d members cannot share equally", len(send), c.Size)
	}
	t, ok := c.begin(ctx, alltoall, uint64(len(send)*sys.Sizeof[T]()), k.err)
	if ok {
		t.alltoall(sys.Bytes(send), sys.Bytes(recv))
	}
	return t.end()
}

// Alltoallv sends empty blocks too, so that counts which disagree are noticed.
func Alltoallv[T any](ctx context.Context, c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) error {
	k := check[T](c)
	k.length("this member's own block of recv", k.counts("recvCounts", recvCounts, "recv", len(recv)), k.counts("sendCounts", sendCounts, "send", len(send)))
	t, ok := c.begin(ctx, alltoallv, 0, k.err)
	if ok {
		out, in := t.countedBlocks(sendCounts, sys.Sizeof[T]()), t.countedBlocks(recvCounts, sys.Sizeof[T]())
		t.alltoallDirectly(sys.Bytes(send), &out, sys.Bytes(recv), &in)
	}
	return t.end()
}
