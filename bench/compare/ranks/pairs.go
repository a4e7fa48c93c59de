package main

import (
	"sync"

	"github.com/volley/volley"
)

const (
	window      = 64
	threadTrips = 200
	freshSpan   = 64 << 20 // more than the caches hold
)

func send(dst, tag int, buf []byte) { check(world.Send(ctx, dst, tag, buf)) }
func recv(src, tag int, buf []byte) { must(world.Recv(ctx, src, tag, buf)) }

func pingpong(tag int, o, i []byte) {
	if rank == 0 {
		send(1, tag, o)
		recv(1, tag, i)
	} else {
		recv(0, tag, i)
		send(0, tag, o)
	}
}

// inTurn has rank 0 send and then receive, and rank 1 do the opposite.
func inTurn(send, recv func()) {
	if rank == 0 {
		send()
		recv()
	} else {
		recv()
		send()
	}
}

func latency(n int) { pingpong(1, out[:n], in[:n]) }

// echo sends back what it received, so every byte is freshly written and must cross cores.
func echo(n int) { pingpong(1, in[:n], in[:n]) }

func anySource(n int) {
	inTurn(func() { send(1-rank, 1, out[:n]) }, func() { recv(volley.AnySource, volley.AnyTag, in[:n]) })
}

func posted(n int) {
	r := world.Irecv(1-rank, 1, in[:n])
	inTurn(func() { send(1-rank, 1, out[:n]) }, func() { must(r.Wait(ctx)) })
}

// probe receives a message whose length it does not know.
func probe(n int) {
	inTurn(func() { send(1-rank, 1, out[:n]) }, func() {
		_, _, err := world.RecvAppend(ctx, 1-rank, 1, in[:0])
		check(err)
	})
}

func ssend(n int) {
	inTurn(func() { check(world.Ssend(ctx, 1-rank, 1, out[:n])) }, func() { recv(1-rank, 1, in[:n]) })
}

var (
	freshAt int
	total   byte
)

// fresh writes every line that it sends and reads every line that it receives, in memory that no cache holds.
func fresh(n int) {
	freshAt += n
	if freshAt+n > freshSpan {
		freshAt = 0
	}
	o, i := out[freshAt:freshAt+n], in[freshAt:freshAt+n]
	inTurn(func() {
		for j := 0; j < n; j += 64 {
			o[j] = total
		}
		send(1-rank, 1, o)
	}, func() {
		recv(1-rank, 1, i)
		sum := total
		for j := 0; j < n; j += 64 {
			sum += i[j]
		}
		total = sum
	})
}

func swap(n int) { must(world.Sendrecv(ctx, 1-rank, 1, out[:n], 1-rank, 1, in[:n])) }

func acknowledge() {
	if rank == 0 {
		recv(1, 3, signal)
	} else {
		send(0, 3, signal)
	}
}

func stream(n int) {
	for j := range window {
		if rank == 0 {
			reqs[j] = world.Isend(1, 2, out[:n])
		} else {
			reqs[j] = world.Irecv(0, 2, in[:n])
		}
	}
	check(volley.WaitAll(ctx, reqs[:window]))
	acknowledge()
}

func bothWays(n int) {
	for j := range window {
		reqs[j] = world.Irecv(1-rank, 2, in[:n])
	}
	for j := range window {
		reqs[window+j] = world.Isend(1-rank, 2, out[:n])
	}
	check(volley.WaitAll(ctx, reqs[:2*window]))
}

// flow is a stream of blocking calls.
func flow(n int) {
	for range window {
		if rank == 0 {
			send(1, 2, out[:n])
		} else {
			recv(0, 2, in[:n])
		}
	}
	acknowledge()
}

// mixed is a flow of two tags and twelve sizes, of which n is the longest.
func mixed(n int) {
	for j := range window {
		if rank == 0 {
			send(1, 2+j%2*5, out[:n>>(j*7%12)])
		} else {
			recv(0, volley.AnyTag, in[:n])
		}
	}
	acknowledge()
}

// match posts n receives with distinct tags, which the sender serves in reverse order.
func match(n int) {
	if rank == 1 {
		for j := range n {
			reqs[j] = world.Irecv(0, 10+j, in[8*j:8*j+8])
		}
		send(0, 3, signal)
		check(volley.WaitAll(ctx, reqs[:n]))
		return
	}
	recv(1, 3, signal)
	for j := n - 1; j >= 0; j-- {
		send(1, 10+j, out[:8])
	}
}

// early sends n messages with distinct tags before their receives, which come in reverse order.
func early(n int) {
	if rank == 0 {
		for j := range n {
			reqs[j] = world.Isend(1, 10+j, out[:8])
		}
		check(volley.WaitAll(ctx, reqs[:n]))
	} else {
		for j := n - 1; j >= 0; j-- {
			recv(0, 10+j, in[:8])
		}
	}
	acknowledge()
}

// threads runs n ping-pongs at once, each with its own tag.
func threads(n int) {
	var wg sync.WaitGroup
	for j := range n {
		wg.Go(func() {
			o, i := make([]byte, 8), make([]byte, 8)
			for range threadTrips {
				pingpong(10+j, o, i)
			}
		})
	}
	wg.Wait()
}
