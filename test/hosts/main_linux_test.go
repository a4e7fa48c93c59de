// Package hosts_test tests `volley run` across hosts, through real ssh.
package hosts_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/cable"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testbed"
)

func TestMain(m *testing.M) {
	testbed.Parallel(6)
	harness.Main(m, ranks.With(harness.Programs{
		"mesh": mesh, "allAtOnce": allAtOnce, "relay": relay, "misled": misled, "measure": measure, "shout": shout,
		"accuseAtGate": accuseAtGate, "outliveRankZero": outliveRankZero, "plainTLS": plainTLS,
		"gossip": cable.Gossip, "greet": greet, "meet": meet, "forward": forward, "converse": converse, "actor": actors.Act,
		"count": count, "pause": pause,
		"neighbours": neighbours, "firstContact": firstContact, "listenEverywhere": listenEverywhere, "outliveTheRendezvous": outliveTheRendezvous,
	}))
}

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

// A cluster launches jobs from its head, and checks at the end that they left no process.
type cluster struct {
	*testbed.Cluster
	t *testing.T
}

func newCluster(t *testing.T, hosts int) cluster {
	t.Parallel()
	s := cluster{testbed.New(t, hosts), t}
	t.Cleanup(s.RequireIdle)
	return s
}

// share gives the hosts to a parallel subtest that changes nothing on them.
func (s cluster) share(t *testing.T) cluster {
	t.Parallel()
	return cluster{s.Cluster, t}
}

// start runs n ranks on a list of hosts.
func (s cluster) start(hosts string, n int, command []string, flags ...string) *harness.Process {
	s.t.Helper()
	return harness.Start(s.t, s.Head.Command(job(hosts, n, command, flags...)...))
}

func (s cluster) run(hosts string, n int, command []string, flags ...string) harness.Result {
	s.t.Helper()
	return s.start(hosts, n, command, flags...).Wait()
}

func job(hosts string, n int, command []string, flags ...string) []string {
	return harness.Job(n, command, append([]string{"--host", hosts}, flags...)...)
}

// write makes an executable file in the hosts' home.
func (s cluster) write(name, text string) (path string) {
	path = filepath.Join(s.Dir, name)
	// A child writes it: a descriptor here could leak into another test's fork, and make it busy.
	harness.Start(s.t, harness.Shell(`printf %s "$1" >"$0"; chmod +x "$0"`, path, text)).Wait().OK(s.t)
	return path
}

// find returns the one process on a host whose command line ends in suffix.
func find(t *testing.T, h *testbed.Host, suffix string) int {
	var found []int
	for pid, command := range h.Processes() {
		if strings.HasSuffix(command, suffix) {
			found = append(found, pid)
		}
	}
	require.Len(t, found, 1, "%q among %v", suffix, h.Processes())
	return found[0]
}

// inJob runs work between Init and Close.
func inJob(work func(*volley.Comm) error, options ...volley.Option) error {
	return ranks.InJob(func(p *volley.Process) error { return work(p.World()) }, options...)
}

// swap sends size bytes to one rank, and checks those from another.
func swap(world *volley.Comm, to, from, size int) error {
	message := func(sender int) []byte { return bytes.Repeat([]byte{byte(sender), 1, 2}, size)[:size] }
	got := make([]byte, size)
	_, err := world.Sendrecv(forever, to, 0, message(world.Rank()), from, 0, got)
	if err == nil && !bytes.Equal(got, message(from)) {
		err = errors.New("a message is damaged")
	}
	return err
}

// mesh swaps messages of the sizes in args with every rank, and prints the transport to each.
func mesh(args []string) error {
	return inJob(func(world *volley.Comm) error {
		rank, n := world.Rank(), world.Size()
		for _, arg := range append(args, "8") {
			size, _ := strconv.Atoi(arg)
			for step := range n {
				if err := swap(world, (rank+step)%n, (rank+n-step)%n, size); err != nil {
					return err
				}
			}
		}
		var transports []string
		for other := range n {
			peer, err := world.Peer(other)
			if err != nil {
				return err
			}
			transports = append(transports, strings.Join(peer.Transports, "+"))
		}
		host, err := os.Hostname()
		fmt.Println(rank, host, transports)
		return err
	})
}

// rankZero is where the first rank of a rendezvous listens, on the head.
const rankZero = "10.77.0.254:7400"

const rendezvousSecret = "correct horse battery staple"

// rendezvous makes a process a rank of a job without a launcher.
func rendezvous(rank, size int) func(*exec.Cmd) {
	return harness.Env("VOLLEY_RENDEZVOUS="+rankZero, "VOLLEY_SECRET="+rendezvousSecret, fmt.Sprint("VOLLEY_SIZE=", size), fmt.Sprint("VOLLEY_RANK=", rank))
}
