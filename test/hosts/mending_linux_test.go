package hosts_test

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// converse has rank 0, which dials, play ping-pong with checked messages of every protocol. For each line of its input, it says
// "passed" after 20 more rounds. Both close when that input ends.
func converse([]string) error {
	lines := make(chan struct{}, 1)
	go func() {
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			lines <- struct{}{}
		}
		close(lines)
	}()
	return inJob(func(world *volley.Comm) error {
		sizes, due := rand.New(rand.NewPCG(1, 2)), -1
		for round := 0; ; round++ {
			want := testenv.Noise(round, 1+sizes.IntN(1<<sizes.IntN(21)))
			if world.Rank() == 0 {
				select {
				case _, open := <-lines:
					if !open {
						return nil
					}
					due = round + 20
				default:
				}
				if err := world.Send(forever, 1, 0, want); err != nil {
					return err
				}
			}
			got, _, err := world.RecvAppend(forever, volley.AnySource, 0, nil)
			switch {
			case world.Rank() == 1 && errors.Is(err, volley.ErrPeerClosed):
				return nil
			case err != nil:
				return err
			case !bytes.Equal(got, want):
				return fmt.Errorf("message %d is not the one that was sent", round)
			case world.Rank() == 1:
				err = world.Send(forever, 0, 0, got)
			case round == due:
				fmt.Println("passed")
			}
			if err != nil {
				return err
			}
		}
	})
}

// A conversation is the ranks of converse, with 0 on h1 and 1 on h2. It has no launcher, whose own connections would suffer too.
type conversation struct {
	cluster
	ranks  [2]*harness.Process
	input  *os.File
	passes int
}

func (s cluster) converse(env ...string) *conversation {
	testenv.Command(s.t, "nft")
	c := &conversation{cluster: s}
	var stdin *os.File
	stdin, c.input = pipe(s.t)
	for rank, h := range s.Hosts {
		c.ranks[rank] = h.Start(harness.Program("converse"), from(stdin), rendezvous(rank, 2), harness.Env("VOLLEY_RENDEZVOUS=10.77.0.1:7400"), harness.Env(env...))
		stdin, _ = pipe(s.t)
	}
	c.goesOn()
	return c
}

func (c *conversation) goesOn() {
	c.t.Helper()
	c.passes++
	fmt.Fprintln(c.input)
	c.ranks[0].Await("passed", c.passes)
}

func (c *conversation) ends() {
	c.t.Helper()
	c.input.Close()
	for _, p := range c.ranks {
		assert.Empty(c.t, p.Wait().OK(c.t).Stderr)
	}
}

// reset has a host answer one of the packets that come to it with a reset, which only their sender gets.
func reset(h *testbed.Host) {
	h.Shell(`nft 'table ip box { counter hits {}; chain c { type filter hook input priority 0
		iifname eth0 tcp flags & (syn|rst) == 0 counter name hits reject with tcp reset; }; }'
		while nft list counter ip box hits | grep -q 'packets 0'; do :; done; nft delete table ip box`)
}

func TestALinkOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	resets := func(c *conversation) {
		for i := range 6 {
			reset(c.Hosts[i%2])
			c.goesOn()
		}
	}
	// The rendezvous stays on eth0, since it has only one address.
	const apart = "VOLLEY_TCP_IF=eth1,eth2"
	const move = "ip link set eth2 down; ip addr flush dev eth1; ip addr add 10.1.0.9/24 dev eth1"
	cables := func(s cluster) {
		for i := 1; i <= 2; i++ {
			s.Hosts[0].Shell(fmt.Sprintf("ip link add eth%d type veth peer name eth%[1]d netns %s", i, s.Hosts[1].Network()))
			s.onEach(fmt.Sprintf("ip addr add 10.%d.0.$n/24 dev eth%[1]d; ip link set eth%[1]d up", i))
		}
	}
	for name, c := range map[string]struct {
		setUp  func(cluster)
		env    string
		strike func(*conversation)
	}{
		"resets":                     {strike: resets},
		"resets in clear":            {strike: resets, env: "VOLLEY_ENCRYPT=off"},
		"resets of three rails":      {strike: resets, env: "VOLLEY_TCP_LINKS=3"},
		"a firewall rejects":         {strike: resets, setUp: func(s cluster) { s.wall("tcp dport != 7400 reject with tcp reset", 0) }},
		"a firewall drops":           {strike: resets, setUp: func(s cluster) { s.wall("tcp dport != 7400 drop", 0) }},
		"the dialer's address moves": {cables, apart, func(c *conversation) { c.Hosts[0].Shell(move) }},
		"the other's address moves":  {cables, apart, func(c *conversation) { c.Hosts[1].Shell(move) }},
		"an interface dies":          {cables, apart, func(c *conversation) { c.Hosts[1].Shell("ip link set eth1 down") }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, 2)
			if c.setUp != nil {
				c.setUp(s)
			}
			talk := s.converse("VOLLEY_FAILURE_TIMEOUT=3s", cmp.Or(c.env, "VOLLEY_ENCRYPT=auto"))
			c.strike(talk)
			talk.goesOn()
			talk.ends()
		})
	}
}

func TestARefusalIsEvidenceOnlyWhereThePeerHadAccepted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		victim  int
		walled  bool
		timeout string
		want    string
	}{
		"the dialer dies":          {0, false, "1h", "connection refused\n$"},
		"the other dies":           {1, false, "1h", "connection refused\n$"},
		"the survivor cannot dial": {0, true, "1s", `no new connection was made in 1s \(failure_timeout\)`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, 2)
			s.onEach(deadAddress) // which must not be waited for
			if c.walled {
				s.wall("tcp dport != 7400 reject", 0)
			}
			talk := s.converse("VOLLEY_FAILURE_TIMEOUT=" + c.timeout)
			reset(s.Hosts[c.victim])
			talk.goesOn()
			talk.ranks[c.victim].Signal(unix.SIGKILL)
			result := talk.ranks[1-c.victim].Wait()
			require.Regexp(t, "peer failed: tcp: .*"+c.want, result.Stderr)
		})
	}
}

// meet connects to the address in args. Without one it prints that of a port, and accepts there once its input has ended.
func meet(args []string) error {
	return ranks.InJob(func(p *volley.Process) error {
		other, err := connectOrAccept(p, args)
		if err != nil {
			return err
		}
		return other.Disconnect(forever)
	})
}

func connectOrAccept(p *volley.Process, args []string) (*volley.Comm, error) {
	if len(args) > 0 {
		return p.World().Connect(forever, 0, args[0])
	}
	port, err := p.OpenPort()
	if err != nil {
		return nil, err
	}
	fmt.Println(port.Address(), "listening")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return p.World().Accept(forever, 0, port)
}

func TestAConnectThatWaitsOutlivesAReset(t *testing.T) {
	s := newCluster(t, 2)
	testenv.Command(t, "nft")
	input, stdin := pipe(t)
	server := s.Hosts[0].Start(harness.Program("meet"), from(input))
	client := s.Hosts[1].Start(harness.Program("meet", strings.Fields(server.Await("listening", 1))[0]))
	s.Hosts[1].Shell("until ss -Hti | grep -q 'lastsnd:[0-9][0-9][0-9]'; do :; done") // it waits
	reset(s.Hosts[0])
	stdin.Close()
	server.Wait().OK(t)
	client.Wait().OK(t)
}
