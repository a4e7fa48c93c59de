package volleynet_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"

	"github.com/volley/volley"
	"github.com/volley/volley/volleynet"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func closeOrExit(p *volley.Process) {
	if err := p.Close(); err != nil {
		log.Fatal(err)
	}
}

// Rank 0 serves HTTP, and every rank is a client.
func ExampleListen() {
	ctx := context.Background()
	p := must(volley.Init(ctx))
	defer closeOrExit(p)
	streams := must(p.World().Dup(ctx))

	if streams.Rank() == 0 {
		listener := must(volleynet.Listen(streams))
		defer listener.Close()
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprintln(w, "hello,", r.RemoteAddr)
			}))
		}()
	}

	client := http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return volleynet.Dial(ctx, streams, 0) },
	}}
	response := must(client.Get("http://rank0/"))
	defer response.Body.Close()
	fmt.Printf("%s", must(io.ReadAll(response.Body)))

	if err := p.World().Barrier(ctx); err != nil { // the server stays until all have had their answers
		log.Panic(err)
	}
	// Output: hello, 0:1
}

// A closeWriter is a connection that can be half closed, as every volleynet connection can.
type closeWriter interface{ CloseWrite() error }

// CloseWrite ends the question, and leaves the way open for the answer.
func ExampleDial() {
	ctx := context.Background()
	p := must(volley.Init(ctx))
	defer closeOrExit(p)
	streams := must(p.Self().Dup(ctx))

	listener := must(volleynet.Listen(streams))
	defer listener.Close()
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		fmt.Fprintln(conn, must(io.Copy(io.Discard, conn)), "bytes")
	}()

	conn := must(volleynet.Dial(ctx, streams, 0))
	defer conn.Close()
	must(io.WriteString(conn, "how long is this?"))
	if err := conn.(closeWriter).CloseWrite(); err != nil {
		log.Panic(err)
	}
	fmt.Printf("%s", must(io.ReadAll(conn)))
	// Output: 17 bytes
}
