package hosts_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// wall has each of some hosts turn away new connections, other than ssh's.
func (s cluster) wall(verdict string, hosts ...int) {
	testenv.Command(s.t, "nft")
	for _, i := range hosts {
		s.Hosts[i].Shell(`nft 'table ip wall { chain in { type filter hook input priority 0; iifname eth0 tcp dport != 22 tcp flags == syn ` + verdict + `; }; }'`)
	}
}

// shout has rank 0 send to rank 1, which makes no call until a file says that the send has completed.
func shout(args []string) error {
	return inJob(func(world *volley.Comm) error {
		if world.Rank() == 0 {
			return errors.Join(world.Send(forever, 1, 0, nil), os.WriteFile(args[0], nil, 0o600))
		}
		for _, err := os.Stat(args[0]); err != nil; _, err = os.Stat(args[0]) {
			time.Sleep(time.Millisecond)
		}
		_, err := world.Recv(forever, 0, 0, nil)
		return err
	})
}

func TestTheSideThatCannotDialMaySpeakFirst(t *testing.T) {
	for _, verdict := range []string{"reject", "drop"} {
		t.Run(verdict, func(t *testing.T) {
			s := newCluster(t, 2)
			s.wall(verdict, 1)
			assert.Empty(t, s.run("h1,h2", 2, harness.Program("shout", "sent")).OK(t).Stderr)
		})
	}
}

func TestAFirewallIsNoFailure(t *testing.T) {
	s := newCluster(t, 2)
	s.wall("reject", 0, 1)
	for _, ft := range []string{"ft=off", "ft=on"} {
		result := s.run("h1,h2", 2, harness.Program("mesh"), "--param", "failure_timeout=1s", "--param", ft)
		assert.Equal(t, 1, result.Status)
		assert.Regexp(t, `no transport reaches the peer: .*connection refused; and from its end: .*connection refused`, result.Stderr)
		assert.NotContains(t, result.Stderr, "peer failed")
	}
	s.onEach("nft insert rule ip wall in tcp dport 7400-7401 accept")
	s.run("h1:2,h2:2", 4, harness.Program("mesh"), "--param", "tcp_ports=7400-7401").OK(t)
}

// Two copies of a running virtual machine have one boot_id, and number their network namespaces alike.
func TestClonedHostsUseTCP(t *testing.T) {
	s := newCluster(t, 2)
	script := `mount -t tmpfs none /proc; mkdir -p /proc/sys/kernel/random /proc/thread-self/ns /proc/self
		echo clone >/proc/sys/kernel/random/boot_id; ln -s 'net:[1]' /proc/thread-self/ns/net; ln -s "$0" /proc/self/exe; exec "$0" "$@"`
	clone := append([]string{testenv.Command(t, "unshare"), "--mount"}, harness.Shell(script, harness.Program("mesh")...)...)
	result := s.run("h1,h2", 2, clone).OK(t)
	assert.Equal(t, []string{"0 h1 [self tcp]", "1 h2 [tcp self]"}, result.Lines())
	assert.Contains(t, result.Stderr, "from=shm to=tcp")
}

func TestAPathThatDropsLongPacketsIsNamed(t *testing.T) {
	s := newCluster(t, 2)
	testenv.Command(t, "nft")
	s.onEach(`nft 'table ip hole { chain in { type filter hook input priority 0; iifname eth0 ip saddr != 10.77.0.254 meta length > 1000 drop; }; }'`)
	result := s.run("h1,h2", 2, harness.Program("mesh", "8", "1048576"), "--param", "failure_timeout=1s")
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `peer failed: .*\(failure_timeout\).*MTU`, result.Stderr)
}
