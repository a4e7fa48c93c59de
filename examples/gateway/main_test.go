package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

const address = "unix:orders.sock"

func TestMain(m *testing.M) {
	harness.Main(m, harness.Programs{"gateway": func(args []string) error { return run(context.Background(), args) }})
}

// startServer returns once the server has logged state.
func startServer(t *testing.T, state string) *harness.Process {
	t.Helper()
	server := harness.Start(t, harness.Program("gateway", "serve", address), harness.MergeOutput)
	server.Await(state, 1)
	return server
}

// startClient returns a client, and its standard input.
func startClient(t *testing.T) (client *harness.Process, orders io.WriteCloser) {
	t.Helper()
	client = harness.Start(t, harness.Program("gateway", "order", address), func(cmd *exec.Cmd) {
		var err error
		orders, err = cmd.StdinPipe()
		require.NoError(t, err)
	})
	return client, orders
}

func placedWith(server *harness.Process) string { return fmt.Sprintf(`with "server %d"`, server.PID()) }

// ordersIn counts each order that follows verb.
func ordersIn(output, verb string) map[string]int {
	counts := map[string]int{}
	for _, match := range regexp.MustCompile(`(?m)^`+verb+` "(.*?)"`).FindAllStringSubmatch(output, -1) {
		counts[match[1]]++
	}
	return counts
}

func TestNoOrderFailsOrRunsTwiceInARollingUpgrade(t *testing.T) {
	t.Chdir(t.TempDir())
	server := startServer(t, "listening")
	load, stopLoad := context.WithCancel(t.Context())
	defer stopLoad()
	var clients []*harness.Process
	written := make(chan []string, 2)
	for id := range cap(written) {
		client, orders := startClient(t)
		clients = append(clients, client)
		go func() {
			defer orders.Close()
			var all []string
			for n := 0; load.Err() == nil; n++ {
				// Long orders leave few in the pipe when the load stops.
				all = append(all, fmt.Sprintf("%d-%0200d", id, n))
				fmt.Fprintln(orders, all[n])
			}
			written <- all
		}()
	}

	var journal strings.Builder
	awaitOrders := func() {
		for _, client := range clients {
			client.Await(placedWith(server), 20)
		}
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		awaitOrders()
		successor := startServer(t, "waiting for the address")
		server.Signal(signal)
		journal.WriteString(server.Wait().OK(t).Stdout)
		server = successor
	}
	awaitOrders()
	stopLoad()

	want, receipts := map[string]int{}, ""
	for _, client := range clients {
		receipts += client.Wait().OK(t).Stdout
		for _, order := range <-written {
			want[order] = 1
		}
	}
	server.Signal(syscall.SIGTERM)
	journal.WriteString(server.Wait().OK(t).Stdout)
	assert.Equal(t, want, ordersIn(receipts, "placed"))
	assert.Equal(t, want, ordersIn(journal.String(), "executed"))
	assert.NoFileExists(t, "orders.sock")
}

func TestAnInterruptedOrderIsReportedAndNotSentAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, syscall.Mkfifo("journal", 0o600))
	journal, err := os.OpenFile("journal", os.O_RDWR, 0)
	require.NoError(t, err)
	defer journal.Close()
	doomed := harness.Start(t, harness.Shell(`exec "$0" "$@" >journal`, harness.Program("gateway", "serve", address)...))
	client, orders := startClient(t)

	// Quoted, this order overfills the journal's pipe, so its handler has started and cannot return.
	long := strings.Repeat("\x00", 60_000)
	fmt.Fprintln(orders, long)
	_, err = io.ReadFull(journal, make([]byte, len("executed")))
	require.NoError(t, err)
	doomed.Signal(syscall.SIGKILL)
	doomed.Wait()

	successor := startServer(t, "listening")
	fmt.Fprintln(orders, "next")
	require.NoError(t, orders.Close())
	result := client.Wait()
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stderr, "some orders are in doubt")
	assert.Regexp(t, `^in doubt "long": .*the call may have run.*\nplaced "next" `+placedWith(successor),
		strings.Replace(result.Stdout, strconv.Quote(long), `"long"`, 1))
	successor.Signal(syscall.SIGTERM)
	assert.Equal(t, map[string]int{"next": 1}, ordersIn(successor.Wait().OK(t).Stdout, "executed"))
}

func TestAWaitingServerCanBeStopped(t *testing.T) {
	t.Chdir(t.TempDir())
	startServer(t, "listening")
	waiting := startServer(t, "waiting for the address")
	waiting.Signal(syscall.SIGTERM)
	assert.NotContains(t, waiting.Wait().OK(t).Stdout, "listening")
	assert.FileExists(t, "orders.sock")
}

func TestUsage(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), []string{"sell", address}), "usage: gateway serve|order")
}
