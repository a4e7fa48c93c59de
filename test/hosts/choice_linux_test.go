package hosts_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

const bulk = 1 << 20

// firstContact has the rank in args dial the other one, and then the two swap bulk bytes.
func firstContact(args []string) error {
	return inJob(func(world *volley.Comm) (err error) {
		other := 1 - world.Rank()
		if strconv.Itoa(world.Rank()) == args[0] {
			err = world.Send(forever, other, 1, nil)
		} else {
			_, err = world.Recv(forever, volley.AnySource, 1, nil)
		}
		if err != nil {
			return err
		}
		return swap(world, other, other, bulk)
	})
}

func newTwoNetworks(t *testing.T) cluster {
	s := newCluster(t, 2)
	s.AddDataNetwork()
	return s
}

// setSpeed makes an interface report a speed, which a veth cannot be told to.
func setSpeed(h *testbed.Host, device string, mbits int) {
	h.Shell(fmt.Sprintf("echo %d >/run/%s; mount --bind /run/%[2]s /sys/class/net/%[2]s/speed", mbits, device))
}

// carriers returns those of h2's interfaces that send or receive a good part of bulk during work.
func (s cluster) carriers(work func()) []string { return s.Hosts[1].Carriers(bulk/4, work) }

func TestWhichNetworkDataTakes(t *testing.T) {
	t.Parallel()
	speeds := func(mbits ...int) func(cluster) {
		return func(s cluster) {
			for i, speed := range mbits {
				setSpeed(s.Hosts[i/2], fmt.Sprint("eth", i%2), speed)
			}
		}
	}
	firstIsFaster := speeds(25_000, 1000, 25_000, 1000)
	for name, c := range map[string]struct {
		hosts, param string
		setUp        func(cluster)
		fromH1       bool // the launcher runs there, and not on the head
	}{
		"the named one":       {hosts: "h1-data,h2-data", setUp: firstIsFaster},
		"named by address":    {hosts: "10.78.0.1,10.78.0.2"},
		"tcp_if before names": {hosts: "h1,h2", param: "tcp_if=eth1", setUp: firstIsFaster},
		"every rail":          {hosts: "h1-data,h2-data", param: "tcp_links=3"},
		"beside localhost":    {hosts: "localhost,h2-data", fromH1: true, setUp: firstIsFaster},
		"names that lead to loopback on their hosts": {hosts: "h1-data,h2-data", setUp: func(s cluster) {
			s.onEach("echo 127.0.1.1 h$n-data >/run/hosts; mount --bind /run/hosts /etc/hosts")
		}},
		"the named one answers late": {hosts: "h1-data,h2-data", setUp: func(s cluster) {
			testenv.Command(s.t, "nft")
			// Every other SYN is lost, so each connection takes a second.
			s.onEach(`nft 'table ip late { chain in { type filter hook input priority 0
				iifname eth1 tcp dport != 22 tcp flags == syn numgen inc mod 2 == 0 drop; }; }'`)
		}, param: "failure_timeout=1m"},
		"the named one is shut": {hosts: "h1,h2", param: "failure_timeout=2s", setUp: func(s cluster) { s.wall("drop", 0, 1) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTwoNetworks(t)
			if c.setUp != nil {
				c.setUp(s)
			}
			launcher, flags := s.Head, []string{"--param", "verbose=on"}
			if c.fromH1 {
				launcher = s.Hosts[0]
			}
			if c.param != "" {
				flags = append(flags, "--param", c.param)
			}
			for _, dialer := range []string{"0", "1"} {
				assert.Equal(t, []string{"eth1"}, s.carriers(func() {
					result := launcher.Start(job(c.hosts, 2, harness.Program("firstContact", dialer), flags...)).Wait().OK(t)
					assert.Regexp(t, `connected.* local=10\.78\.0\.1:\d+ remote=10\.78\.0\.2:\d+`, result.Stderr)
				}), "rank %s dials", dialer)
			}
		})
	}
	for name, setUp := range map[string]func(cluster){
		"the fastest":              speeds(1000, 25_000, 1000, 25_000),
		"the fastest at both ends": speeds(100_000, 25_000, 1000, 25_000),
		"a bridge is as fast as its adapter": func(s cluster) {
			speeds(1000, 5000, 1000, 5000)(s)
			s.onEach(`ip addr flush dev eth0; ip link add br0 up type bridge; ip link set eth0 master br0; ip addr add 10.77.0.$n/24 dev br0
				ip link add guest up master br0 type veth peer name inside; ip link set inside up`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTwoNetworks(t)
			setUp(s)
			for _, dialer := range []string{"0", "1"} {
				assert.Equal(t, []string{"eth1"}, s.carriers(func() {
					for _, rank := range s.startApart(harness.Program("firstContact", dialer)) {
						rank.Wait().OK(t)
					}
				}), "rank %s dials", dialer)
			}
		})
	}
}

// startApart starts a rank on each host, with no launcher.
func (s cluster) startApart(command []string) (ranks []*harness.Process) {
	for rank, h := range s.Hosts {
		ranks = append(ranks, h.Start(command, rendezvous(rank, len(s.Hosts)), harness.Env("VOLLEY_RENDEZVOUS=10.77.0.1:7400")))
	}
	return ranks
}

func TestAMendedLinkTakesTheFastestNetworkThatWorks(t *testing.T) {
	s := newTwoNetworks(t)
	for _, h := range s.Hosts {
		setSpeed(h, "eth1", 25_000)
	}
	talk := s.converse("VOLLEY_FAILURE_TIMEOUT=3s")
	linkIsOn := func(subnet string) bool {
		return s.Hosts[1].Shell("ss -Htn state established '( dport != 7400 )' dst "+subnet) != ""
	}
	require.True(t, linkIsOn("10.78.0.0/24"))
	s.Head.Shell("ip link set h2-data nomaster")
	talk.goesOn()
	require.True(t, linkIsOn("10.77.0.0/24"))
	s.Head.Shell("ip link set h2-data master br1")
	s.onEach("ip neigh flush dev eth1")
	reset(s.Hosts[1])
	talk.goesOn()
	assert.Equal(t, []string{"eth1"}, s.carriers(func() {
		for range 5 {
			talk.goesOn()
		}
	}))
	talk.ends()
}

func TestASilentResolverHoldsUpNoJob(t *testing.T) {
	s := newTwoNetworks(t)
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "resolv.conf"), []byte("nameserver 10.78.0.53\noptions timeout:30 attempts:5\n"), 0o600))
	s.onEach(`ip neigh add 10.78.0.53 lladdr 02:00:00:00:00:99 dev eth1
		file=$(readlink -m /etc/resolv.conf); case $file in /run/*) install -D /dev/null "$file"; esac
		mount --bind resolv.conf /etc/resolv.conf; : >/run/hosts; mount --bind /run/hosts /etc/hosts`)
	assert.Equal(t, []string{"eth1"}, s.carriers(func() { s.run("h1-data,h2-data", 2, harness.Program("firstContact", "0")).OK(t) }))
}
