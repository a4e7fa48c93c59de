package main

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/volley/volley"
)

// A variant changes a test, or what runs beside it, until stop. Those that replace the round are for "latency".
var variants = map[string]func(*test) (stop func()){
	"": unchanged, "alloc": unchanged, // alloc changes only the buffers
	"listener": listener, "pending": pending, "deadline": deadline, "select": selecting, "reader": reader, "locked": locked,
}

const controlTag = 9

func unchanged(*test) (stop func()) { return func() {} }

// listener keeps another goroutine blocked in Recv, as a server's control loop is.
func listener(*test) (stop func()) {
	var wg sync.WaitGroup
	wg.Go(func() { recv(volley.AnySource, controlTag, nil) })
	time.Sleep(time.Millisecond) // so that it, and not the ping-pong, is the first to wait
	return func() {
		send(1-rank, controlTag, nil)
		wg.Wait()
	}
}

// pending keeps an Irecv for a control message outstanding.
func pending(*test) (stop func()) {
	r := world.Irecv(volley.AnySource, controlTag, nil)
	return func() {
		send(1-rank, controlTag, nil)
		must(r.Wait(ctx))
	}
}

// deadline gives the calls a context that can end.
func deadline(*test) (stop func()) {
	var cancel func()
	ctx, cancel = context.WithTimeout(ctx, time.Minute)
	return func() {
		cancel()
		ctx = context.Background()
	}
}

// selecting waits for each message in a select.
func selecting(t *test) (stop func()) {
	quit := make(chan struct{})
	t.round = func(n int) {
		r := world.Irecv(1-rank, 1, in[:n])
		inTurn(func() { send(1-rank, 1, out[:n]) }, func() {
			select {
			case <-r.Done():
				must(r.Wait(ctx))
			case <-quit:
			}
		})
	}
	return func() {}
}

// reader has one goroutine receive, and hand each message to another through a channel.
func reader(t *test) (stop func()) {
	lengths := make(chan int, 1)
	go func() {
		defer close(lengths)
		buf := make([]byte, len(in))
		for {
			st := must(world.Recv(ctx, 1-rank, volley.AnyTag, buf))
			if st.Tag == controlTag {
				return
			}
			lengths <- st.Len
		}
	}()
	t.round = func(n int) { inTurn(func() { send(1-rank, 1, out[:n]) }, func() { <-lengths }) }
	return func() {
		send(1-rank, controlTag, nil)
		<-lengths
	}
}

// locked ties the goroutine to its thread.
func locked(*test) (stop func()) {
	runtime.LockOSThread()
	return runtime.UnlockOSThread
}
