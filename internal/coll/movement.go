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
	if ok {
		t.barrier()
	}
	return t.end()
}

// barrier is the dissemination barrier where that suits the topology. After step k, each member has heard from the 2^k members before it.
func (t *team) barrier() {
	if s := t.topology(); s.leaders != nil || s.oversubscribed {
		t.allreduceAll(nil, nil, &highest)
		return
	}
	for distance := 1; distance < t.size; distance *= 2 {
		t.exchange(t.after(distance), nil, t.before(distance), nil)
	}
}

func checkBcast[T any](c *Comm, root int, buf []T) (digest uint64, invalid error) {
	k := check[T](c)
	k.root(root)
	return digestOf(root, len(buf)*sys.Sizeof[T]()), k.err
}

// Bcast copies the root's buf to all.
func Bcast[T any](ctx context.Context, c *Comm, root int, buf []T) error {
	digest, invalid := checkBcast(c, root, buf)
	t, ok := c.begin(ctx, bcast, digest, invalid)
	if ok {
		t.bcastAll(root, sys.Bytes(buf))
	}
	return t.end()
}

// bcastAll works in two levels if the topology has them.
func (t *team) bcastAll(root int, buf []byte) {
	s := t.topology()
	if s.leaders == nil {
		t.bcast(root, buf)
		return
	}
	l := s.levels(t, root)
	if l.leads {
		l.across.bcast(l.acrossRoot, buf)
	}
	l.local.bcast(l.localRoot, buf)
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

func checkAllgather[T any](c *Comm, send, recv []T) (digest uint64, invalid error) {
	k := check[T](c)
	k.length("recv", len(recv), len(send)*c.Size)
	return uint64(len(send) * sys.Sizeof[T]()), k.err
}

// Allgather collects equal blocks at every member.
func Allgather[T any](ctx context.Context, c *Comm, send, recv []T) error {
	digest, invalid := checkAllgather(c, send, recv)
	t, ok := c.begin(ctx, allgather, digest, invalid)
	if ok {
		t.allgatherEvenly(sys.Bytes(send), sys.Bytes(recv))
	}
	return t.end()
}

func (t *team) allgatherEvenly(mine, all []byte) {
	b := equalBlocks(len(mine), t.size)
	t.allgather(mine, all, &b)
}

// Allgatherv collects blocks of the given counts at every member.
func Allgatherv[T any](ctx context.Context, c *Comm, send, recv []T, counts []int) error {
	k := check[T](c)
	k.length("send", len(send), k.counts("counts", counts, "recv", len(recv)))
	t, ok := c.begin(ctx, allgatherv, mix(digestOfAll(counts...), uint64(sys.Sizeof[T]())), k.err)
	if ok {
		b := t.countedBlocks(counts, sys.Sizeof[T]())
		t.allgather(sys.Bytes(send), sys.Bytes(recv), &b)
	}
	return t.end()
}

func checkAlltoall[T any](c *Comm, send, recv []T) (digest uint64, invalid error) {
	k := check[T](c)
	k.length("recv", len(recv), len(send))
	if k.err == nil && len(send)%c.Size != 0 {
		k.err = core.Invalidf("send has %d elements, which %d members cannot share equally", len(send), c.Size)
	}
	return uint64(len(send) * sys.Sizeof[T]()), k.err
}

// Alltoall sends each member its own block.
func Alltoall[T any](ctx context.Context, c *Comm, send, recv []T) error {
	digest, invalid := checkAlltoall(c, send, recv)
	t, ok := c.begin(ctx, alltoall, digest, invalid)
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
