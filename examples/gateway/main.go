// Gateway is an order gateway that can be upgraded while its clients go on ordering. It needs no launcher:
//
//	go build ./examples/gateway
//	./gateway serve unix:orders.sock & old=$!
//	seq 1000000 | ./gateway order unix:orders.sock &
//
// In a rolling upgrade, no order fails or runs twice:
//
//	go build ./examples/gateway        # the new version
//	./gateway serve unix:orders.sock & # waits for the address
//	kill $old                          # gives it up, finishes the orders that have started, and exits
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
)

const (
	orderTime = 5 * time.Second  // for one order, with any wait for a server
	drainTime = 10 * time.Second // for a server to finish the orders that have started
	retryTime = 5 * time.Millisecond
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	commands := map[string]func(context.Context, *volley.Process, string) error{"serve": serve, "order": order}
	if len(args) != 2 || commands[args[0]] == nil {
		return errors.New("usage: gateway serve|order unix:PATH")
	}
	process, err := volley.Init(ctx)
	if err != nil {
		return err
	}
	return errors.Join(commands[args[0]](ctx, process, args[1]), process.Close())
}

// serve takes orders until SIGTERM or SIGINT.
func serve(ctx context.Context, process *volley.Process, address string) error {
	signalled, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	server := service.NewServer(process)
	server.Handle("order", func(_ context.Context, request, reply []byte) ([]byte, error) {
		_, err := fmt.Printf("executed %q\n", request) // standard output is this gateway's journal
		return fmt.Appendf(reply, "server %d", os.Getpid()), err
	})

	_, err := server.Listen(address)
	if errors.Is(err, syscall.EADDRINUSE) {
		log.Print("waiting for the address")
	}
	for errors.Is(err, syscall.EADDRINUSE) {
		select {
		case <-time.After(retryTime):
			_, err = server.Listen(address)
		case <-signalled.Done():
			return nil
		}
	}
	if err != nil {
		return err
	}
	log.Print("listening")

	<-signalled.Done()
	stop() // a second signal ends the program
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	return server.Shutdown(ctx)
}

// order places each line of standard input as an order.
func order(ctx context.Context, process *volley.Process, address string) error {
	dialCtx, cancel := context.WithTimeout(ctx, orderTime)
	defer cancel()
	client, err := service.Dial(dialCtx, process, address)
	if err != nil {
		return err
	}
	var doubt error
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		callCtx, cancel := context.WithTimeout(ctx, orderTime)
		reply, err := client.Call(callCtx, "order", lines.Bytes(), nil)
		cancel()
		switch {
		case err == nil:
			fmt.Printf("placed %q with %q\n", lines.Text(), reply)
		case errors.Is(err, service.ErrInterrupted), errors.Is(err, context.DeadlineExceeded):
			// The order may have run, so sending it again could run it twice. The client reconnects for the next one.
			fmt.Printf("in doubt %q: %v\n", lines.Text(), err)
			doubt = errors.New("some orders are in doubt: look for them in the servers' journals")
		default:
			return errors.Join(doubt, fmt.Errorf("order %q: %w", lines.Text(), err))
		}
	}
	return errors.Join(doubt, lines.Err())
}
