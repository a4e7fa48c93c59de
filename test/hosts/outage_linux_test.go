package hosts_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
)

func TestLauncherRidesOutFaultsShorterThanTheTimeout(t *testing.T) {
	t.Parallel()
	timeout := testbed.Size(2*time.Second, 8*time.Second)
	for _, fault := range []string{"outage", "daemon", "launcher", "ssh"} {
		t.Run(fault, func(t *testing.T) {
			s := newCluster(t, 1)
			input, stdin := pipe(t)
			var launchers []*harness.Process
			var paused []int
			for _, ft := range []string{"--ft=false", "--ft"} {
				p := s.Head.Start(job("h1", 2, harness.Program("script", "pause"), ft, "--param", fmt.Sprint("failure_timeout=", timeout)), from(input))
				p.Await("paused", 2)
				launchers = append(launchers, p)
				if fault == "launcher" {
					paused = append(paused, p.PID())
				}
			}
			for _, h := range []*testbed.Host{s.Head, s.Hosts[0]} {
				for pid, command := range h.Processes() {
					if fault == "daemon" && command == "volley-daemon" || fault == "ssh" && strings.Contains(command, " h1 exec ") {
						paused = append(paused, pid)
					}
				}
			}
			if fault == "outage" {
				s.Hosts[0].Unplug()
				time.Sleep(timeout * 9 / 10)
				s.Hosts[0].Plug()
			} else {
				pauseFor(t, timeout*19/20, paused)
			}
			stdin.Close()
			for _, p := range launchers {
				assert.Equal(t, harness.Result{Stdout: "paused\npaused\n"}, p.Wait())
			}
		})
	}
}

func pauseFor(t *testing.T, length time.Duration, pids []int) {
	require.Len(t, pids, 2)
	for _, pid := range pids {
		require.NoError(t, harness.Stop(pid))
	}
	time.Sleep(length)
	for _, pid := range pids {
		require.NoError(t, unix.Kill(pid, unix.SIGCONT))
	}
}

func TestLoginThatFindsNoRouteIsRepeated(t *testing.T) {
	s := newCluster(t, 1)
	s.Head.Shell("ip route add unreachable 10.77.0.1")
	result := s.run("h1", 1, []string{"hostname"}, "--param", "failure_timeout=300ms")
	assert.Regexp(t, `^volley run: host h1 failed while starting its daemon: .*\n  h1: ssh: .*No route to host\n$`, result.Stderr)
	agent := s.write("agent", "#!/bin/sh\nssh \"$@\" || { ip route del unreachable 10.77.0.1; exit 255; }")
	assert.Equal(t, harness.Result{Stdout: "h1\n"}, s.run("h1", 1, []string{"hostname"}, "--launch-agent", agent))
}

func TestFTDoesNotWaitForASilentHostWhoseRanksAreAccused(t *testing.T) {
	s := newCluster(t, 1)
	launcher := s.start("h1,head", 2, harness.Program("accuseAtGate", s.Dir+"/gate"), "--ft", "--param", "failure_timeout=1s")
	launcher.Await("joined", 2)
	s.Hosts[0].Unplug()
	s.write("gate", "")
	assert.Regexp(t, `^volley: host h1 was lost, and with it rank 0: silent for .*s \(failure_timeout is 1s\), and declared failed\n$`,
		launcher.Wait().OK(t).Stderr)
}

// accuseAtGate has rank 1 accuse rank 0 once the file in args exists, and wait for the launcher's word.
func accuseAtGate(args []string) error {
	m, err := modex.Detect(forever)
	if err == nil {
		err = m.Fence(forever)
	}
	if err != nil {
		return err
	}
	fmt.Println("joined")
	for _, err := os.Stat(args[0]); err != nil || m.Self().Rank == 0; _, err = os.Stat(args[0]) {
		time.Sleep(time.Millisecond)
	}
	err = m.(modex.Enforcer).ReportFailure(forever, modex.Name{Job: m.Self().Job}, "it is late")
	_, awaitErr := m.(modex.Failures).AwaitFailures(forever)
	return errors.Join(err, awaitErr, m.Close())
}

// outliveRankZero closes when its input ends. After its first byte, the other ranks call rank 0 until they hear that
// it has closed.
func outliveRankZero([]string) error {
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	relay, closed := m.(modex.Relay), make(chan struct{}, 1)
	relay.Listen(func(n modex.News) {
		if n.Event == modex.Closed && len(closed) == 0 {
			closed <- struct{}{}
		}
	})
	if err := m.Fence(forever); err != nil {
		return err
	}
	fmt.Println("joined")
	_, _ = os.Stdin.Read(make([]byte, 1))
	for ; m.Self().Rank != 0 && len(closed) == 0; time.Sleep(10 * time.Millisecond) {
		if !relay.Call(0, "") {
			return errors.New("the relay was lost")
		}
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return m.Close()
}

func TestHandoverRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	// Rank 2 is the successor. The first outage outlasts rank 0, and the second every step of the handover.
	outages := map[string]func(s cluster, closeRankZero func() *harness.Process){
		"to the successor": func(s cluster, closeRankZero func() *harness.Process) {
			s.Hosts[1].Shell("ip route add unreachable 10.77.0.3")
			closeRankZero().Wait().OK(s.t)
			s.Hosts[1].Shell("ip route del unreachable 10.77.0.3")
		},
	}
	if testenv.Long() {
		outages["at the server"] = func(s cluster, closeRankZero func() *harness.Process) {
			s.Hosts[0].Unplug()
			server := closeRankZero()
			time.Sleep(9 * time.Second)
			s.Hosts[0].Plug()
			server.Wait().OK(s.t)
		}
	}
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, 3)
			var ranks []*harness.Process
			var inputs []*os.File
			for rank, h := range s.Hosts {
				input, stdin := pipe(t)
				inputs = append(inputs, stdin)
				ranks = append(ranks, h.Start(harness.Program("outliveRankZero"), from(input), harness.Env("VOLLEY_RENDEZVOUS=10.77.0.1:7400",
					"VOLLEY_SECRET=correct horse battery staple", "VOLLEY_SIZE=3", fmt.Sprint("VOLLEY_RANK=", rank))))
			}
			for _, p := range ranks {
				p.Await("joined", 1)
			}
			outage(s, func() *harness.Process {
				inputs[0].Close()
				return ranks[0]
			})
			for rank := 1; rank < len(ranks); rank++ {
				fmt.Fprintln(inputs[rank])
				ranks[rank].Await("ready", 1)
			}
			for rank := 1; rank < len(ranks); rank++ {
				inputs[rank].Close()
				ranks[rank].Wait().OK(t)
			}
		})
	}
}
