// Package registry_test tests the registry and `volley server` with real processes.
package registry_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
)

func TestMain(m *testing.M) {
	testbed.Parallel(6)
	harness.Main(m, harness.Programs{"script": runScript})
}

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

// script returns a program that takes steps such as "publish key value". A step that begins with a
// number is for that rank alone. One that fails ends the program.
func script(steps ...string) []string { return harness.Program("script", steps...) }

var children *volley.Comm

var resumed = make(chan os.Signal, 1)

func runScript(steps []string) error {
	signal.Notify(resumed, syscall.SIGUSR1)
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	for _, step := range steps {
		words := strings.Fields(step)
		if rank, err := strconv.Atoi(words[0]); err == nil {
			if rank != p.World().Rank() {
				continue
			}
			words = words[1:]
		}
		if err := takeStep(p, append(words, "", "")); err != nil {
			return err
		}
	}
	return p.Close()
}

func takeStep(p *volley.Process, words []string) (err error) {
	r, key := p.Registry(), words[1]
	number, _ := strconv.ParseInt(words[2], 10, 64)
	switch words[0] {
	case "publish":
		return r.Publish(forever, key, words[2])
	case "lookup":
		value, err := r.Lookup(forever, key)
		fmt.Println(key, "is", value)
		return err
	case "add":
		_, err = r.Arith(forever, key, volley.Add, number)
	case "await":
		return r.Await(forever, key, number)
	case "draw":
		return draw(r)
	case "take": // a name, once it is free
		for err = volley.ErrInvalid; errors.Is(err, volley.ErrInvalid); time.Sleep(time.Millisecond) {
			err = r.Publish(forever, key, "taken")
		}
		fmt.Println("took", key)
	case "refused":
		if err := r.Publish(forever, key, "again"); !errors.Is(err, volley.ErrInvalid) {
			return fmt.Errorf("publishing %s again gave: %w", key, err)
		}
	case "outlive": // the registry
		_, waited := r.Lookup(forever, "never")
		_, later := r.Arith(forever, "n", volley.Add, 1)
		fmt.Println(errors.Is(waited, volley.ErrProcFailed) && errors.Is(later, volley.ErrProcFailed), waited)
	case "spawn": // two ranks that draw
		command := script("draw", "part")
		children, err = p.Self().Spawn(forever, 0, volley.Command{Path: command[0], Args: command[1:], N: 2})
	case "part": // so that a parent that relays does not end before its children have had their answers
		return cmp.Or(children, p.Parent()).Disconnect(forever)
	case "say":
		fmt.Println(key)
	case "pause":
		<-resumed
	case "stay":
		time.Sleep(time.Hour)
	case "die":
		return syscall.Kill(os.Getpid(), syscall.SIGKILL)
	default:
		return fmt.Errorf("no step %q", words[0])
	}
	return err
}

const drawers, drawsEach = 4, 25

// draw prints numbers that several goroutines take from one counter.
func draw(r *volley.Registry) error {
	var all sync.WaitGroup
	errs := make([]error, drawers)
	for i := range errs {
		all.Go(func() {
			for n := 0; n < drawsEach && errs[i] == nil; n++ {
				var ticket int64
				ticket, errs[i] = r.Arith(forever, "tickets", volley.Add, 1)
				fmt.Println(ticket)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

// requireTickets checks that the ranks which drew got each number once.
func requireTickets(t *testing.T, ranks int, results ...harness.Result) {
	t.Helper()
	var got, want []string
	for _, result := range results {
		got = append(got, result.OK(t).Lines()...)
	}
	for n := range ranks * drawers * drawsEach {
		want = append(want, strconv.Itoa(n+1))
	}
	slices.Sort(got)
	slices.Sort(want)
	require.Equal(t, want, got)
}

// A server listens on loopback.
type server struct {
	*harness.Process
	path, uri, secret string
}

func startServer(t *testing.T) server { return startServerAt(t, filepath.Join(t.TempDir(), "uri")) }

func startServerAt(t *testing.T, path string) server {
	p := harness.Start(t, harness.Volley("server", "--report-uri", path), harness.Env("VOLLEY_TCP_IF=127.0.0.1/32"))
	p.Await("listening", 1)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	uri := strings.TrimSpace(string(text))
	secret, _, _ := strings.Cut(strings.TrimPrefix(uri, "volley://"), "@")
	return server{p, path, uri, secret}
}

func (s server) job(n int, steps ...string) []string {
	return harness.Job(n, script(steps...), "--server", "file:"+s.path)
}
