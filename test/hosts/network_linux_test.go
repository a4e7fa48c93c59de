package hosts_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// onEach runs a script on each host, in which $n is its number.
func (s cluster) onEach(script string) {
	for i, h := range s.Hosts {
		h.Shell(fmt.Sprintf("n=%d\n%s", i+1, script))
	}
}

// deadAddress gives each host an address on the others' subnet, whose packets are dropped.
const deadAddress = `ip addr add 10.8.0.$n/24 dev eth0; ip neigh add 10.8.0.$((3-n)) lladdr 02:00:00:00:00:99 dev eth0
`

func TestNetworks(t *testing.T) {
	t.Parallel()
	decoy := func(name string) string {
		return deadAddress + strings.ReplaceAll("ip link add X up type bridge; ip addr add 172.17.0.1/16 dev X", "X", name)
	}
	for name, c := range map[string]struct{ hosts, head, each string }{
		"docker0": {hosts: "h1,h2", each: decoy("docker0")},
		"eth9":    {hosts: "h1,h2", each: decoy("eth9")},
		"bridge": {hosts: "h1,h2", each: `ip addr flush dev eth0; ip link add br0 up type bridge
			ip link set eth0 master br0; ip addr add 10.77.0.$n/24 dev br0`},
		"IPv6 only": {hosts: "fd00::1,[fd00::2]:1", head: "ip addr add fd00::fe/64 dev br0 nodad",
			each: "ip addr flush dev eth0 scope global; ip addr del 127.0.0.1/8 dev lo; ip addr add fd00::$n/64 dev eth0 nodad"},
		"IPv6 disabled": {hosts: "10.77.0.1,10.77.0.2:1", each: "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6"},
		"link-local": {hosts: "[fe80::1%br0]:1,fe80::2%br0", head: "ip addr add fe80::fe/64 dev br0 nodad",
			each: "ip addr add fe80::$n/64 dev eth0 nodad"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, 2)
			s.Head.Shell(c.head)
			s.onEach(c.each)
			// A dead address must be overtaken, not waited for.
			result := s.run(c.hosts, 2, harness.Program("mesh", fmt.Sprint(testbed.Size(1<<20, 16<<20))), "--param", "failure_timeout=1h")
			assert.Equal(t, []string{"0 h1 [self tcp]", "1 h2 [tcp self]"}, result.OK(t).Lines())
			assert.Empty(t, result.Stderr)
		})
	}
}

func TestNoPathListsWhatWasTried(t *testing.T) {
	s := newCluster(t, 2)
	s.onEach(deadAddress + "ip route add unreachable 10.77.0.$((3-n))")
	result := s.run("h1,h2", 2, harness.Program("mesh"), "--param", "failure_timeout=2s")
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `10\.8\.0\.\d:\d+: no answer`, result.Stderr)
	assert.Regexp(t, `10\.77\.0\.\d:\d+: .*no route`, result.Stderr)
}

func TestNamesDoNotDecideWhatIsOneMachine(t *testing.T) {
	s := newCluster(t, 2)
	s.onEach("echo twin >/proc/sys/kernel/hostname")
	result := s.run("h1,h2", 2, harness.Program("mesh"), "--param", "verbose=on").OK(t)
	assert.Equal(t, []string{"0 twin [self tcp]", "1 twin [tcp self]"}, result.Lines())
	assert.Regexp(t, `route chosen.*tcp.*shm: .*another host`, result.Stderr)

	renamed := append([]string{testenv.Command(t, "unshare"), "--uts"},
		harness.Shell(`echo name$PMI_RANK >/proc/sys/kernel/hostname; exec "$0" "$@"`, harness.Program("mesh")...)...)
	assert.Equal(t, []string{"0 name0 [self shm]", "1 name1 [shm self]"}, s.run("h1,10.77.0.1", 2, renamed).OK(t).Lines())
}

// allAtOnce has four goroutines send numbered messages to every rank straight after Init, to which rank
// 2 comes late. It then waits until it has one connection to each.
func allAtOnce([]string) error {
	if os.Getenv("PMI_RANK") == "2" {
		time.Sleep(20 * time.Millisecond)
	}
	return inJob(func(world *volley.Comm) error {
		var senders sync.WaitGroup
		errs := make([]error, 4)
		for tag := range errs {
			senders.Go(func() { errs[tag] = sendAndCheckNumbers(world, tag) })
		}
		senders.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
		for connections() > world.Size()-1 {
			time.Sleep(time.Millisecond)
		}
		return world.Barrier(forever)
	})
}

func sendAndCheckNumbers(world *volley.Comm, tag int) error {
	const count = 50
	for i := range count * world.Size() {
		if err := world.Send(forever, i%world.Size(), tag, []byte{byte(i / world.Size())}); err != nil {
			return err
		}
	}
	next, got := make([]byte, world.Size()), []byte{0}
	for range count * world.Size() {
		status, err := world.Recv(forever, volley.AnySource, tag, got)
		if err != nil {
			return err
		}
		if got[0] != next[status.Source] {
			return fmt.Errorf("message %d from rank %d is out of order", got[0], status.Source)
		}
		next[status.Source]++
	}
	return nil
}

// connections counts the established ones on this host, but for ssh's.
func connections() (n int) {
	table, _ := os.ReadFile("/proc/net/tcp")
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); f[3] == "01" && !strings.HasSuffix(f[1], ":0016") {
			n++
		}
	}
	return n
}

func TestEverybodyConnectsAtOnce(t *testing.T) {
	s := newCluster(t, 4)
	s.onEach("ip addr add 10.78.0.$n/24 dev eth0")
	for range testbed.Size(2, 10) {
		require.Equal(t, harness.Result{}, s.run(s.HostList(1), 4, harness.Program("allAtOnce")))
	}
}
