package hosts_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
)

// listenEverywhere opens a port, meets the job with the address in the file that args names, and waits until its input ends. If that
// file is missing, it writes its own address there and accepts.
func listenEverywhere(args []string) error {
	return ranks.InJob(func(p *volley.Process) error {
		port, err := p.OpenPort()
		if err != nil {
			return err
		}
		if address, missing := os.ReadFile(args[0]); missing == nil {
			_, err = p.World().Connect(forever, 0, string(address))
		} else if err = os.WriteFile(args[0], []byte(port.Address()), 0o600); err == nil {
			fmt.Println("open")
			_, err = p.World().Accept(forever, 0, port)
		}
		if err == nil {
			fmt.Println("met")
			_, err = io.Copy(io.Discard, os.Stdin)
		}
		return err
	})
}

// outliveTheRendezvous has rank 0 close at once. The others wait until their input ends.
func outliveTheRendezvous([]string) error {
	return inJob(func(world *volley.Comm) (err error) {
		if world.Rank() > 0 {
			_, err = io.Copy(io.Discard, os.Stdin)
		}
		return err
	})
}

// Each job has just enough ports: one for tcp, which begins on loopback and widens, and one for its Port. The server has the third.
func TestEveryListenerIsWithinTheRange(t *testing.T) {
	s := newCluster(t, 2)
	ports := harness.Env("VOLLEY_TCP_PORTS=7410-7412")
	server := s.Hosts[0].Start(harness.Volley("server", "--report-uri", "uri"), ports)
	server.Await("listening", 1)
	stdin, input := pipe(t)
	first := s.Hosts[0].Start(harness.Program("listenEverywhere", "address"), ports, from(stdin))
	first.Await("open", 1)
	stdin, otherInput := pipe(t)
	second := s.Hosts[1].Start(harness.Job(1, harness.Program("listenEverywhere", "address"), "--param", "tcp_ports=7410-7411"), from(stdin))
	first.Await("met", 1)
	second.Await("met", 1)
	for i, count := range []int{3, 2} {
		var want []string
		for port := 7410; port < 7410+count; port++ {
			want = append(want, fmt.Sprint("127.0.0.1:", port), fmt.Sprint("[::1]:", port), fmt.Sprintf("10.77.0.%d:%d", i+1, port))
		}
		assert.ElementsMatch(t, want, s.Hosts[i].Listeners())
	}
	require.NoError(t, errors.Join(input.Close(), otherInput.Close()))
	assert.Empty(t, first.Wait().OK(t).Stderr+second.Wait().OK(t).Stderr)
	server.Signal(syscall.SIGTERM)
	server.Wait().OK(t)
}

func TestTheRendezvousIsHandedOverWithinTheRange(t *testing.T) {
	t.Parallel()
	for ports, c := range map[string]struct{ listeners, warning string }{
		"7410-7411": {listeners: `^(\S+:741[01] ){4}$`, warning: "^$"},
		"7410":      {listeners: `^(\S+:7410 ){3}$`, warning: "no rank can take over the rendezvous.*rank 1: no port of tcp_ports=7410-7410 is free"},
	} {
		t.Run(ports, func(t *testing.T) {
			s := newCluster(t, 2)
			stdin, input := pipe(t)
			env := harness.Env("VOLLEY_TCP_PORTS="+ports, "VOLLEY_FAILURE_TIMEOUT=1h")
			last := s.Hosts[0].Start(harness.Program("outliveTheRendezvous"), rendezvous(1, 2), env, from(stdin))
			assert.Regexp(t, c.warning, s.Head.Start(harness.Program("outliveTheRendezvous"), rendezvous(0, 2), env).Wait().OK(t).Stderr)
			assert.Regexp(t, c.listeners, strings.Join(s.Hosts[0].Listeners(), " ")+" ")
			require.NoError(t, input.Close())
			last.Wait().OK(t)
		})
	}
}

func TestARangeThatIsUsedUpEndsTheJob(t *testing.T) {
	s := newCluster(t, 2)
	const usedUp = "transport tcp: no port of tcp_ports=7410-7411 is free"
	for _, hosts := range []string{"h1:3", "h1:3,h2:1"} {
		result := s.run(hosts, 2+strings.Count(hosts, "h"), harness.Program("mesh"), "--param", "tcp_ports=7410-7411")
		assert.Equal(t, 1, result.Status)
		assert.Contains(t, result.Stderr, usedUp)
	}
	var unlaunched []*harness.Process
	for rank := range 3 {
		unlaunched = append(unlaunched, s.Head.Start(harness.Program("mesh"), rendezvous(rank, 3), harness.Env("VOLLEY_TCP_PORTS=7410-7411", "VOLLEY_RENDEZVOUS_TIMEOUT=2s")))
	}
	var said []string
	for _, rank := range unlaunched {
		result := rank.Wait()
		assert.Equal(t, 1, result.Status)
		said = append(said, result.Stderr)
	}
	assert.Contains(t, strings.Join(said, ""), usedUp)
}
