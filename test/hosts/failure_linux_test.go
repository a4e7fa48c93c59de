package hosts_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestFirstFailureIsNamed(t *testing.T) {
	hosts := newCluster(t, 2)
	for how, want := range ranks.Failures {
		t.Run(how, func(t *testing.T) {
			s := hosts.share(t)
			// This wrapper holds back rank 1's status, so that the others' come first.
			late := harness.Shell(`"$0" "$@"; status=$?; [ $PMI_RANK = 1 ] && sleep 0.2; exit $status`, harness.Program("fail", how)...)
			commands := slices.Repeat([][]string{harness.Program("fail", how)}, testbed.Size(1, 3))
			if how != "kill" { // which a wrapper turns into a status
				commands[0] = late
			}
			for _, command := range commands {
				result := s.run("h1,h2,head", 4, command)
				require.Regexp(t, `(^|\n)volley: rank 1 \(.* on h2\) `+want.What+"\n$", result.Stderr)
				require.Equal(t, want.Status, result.Status)
			}
		})
	}
}

// startStaying starts ranks that wait in the library, outside it, and behind wrappers.
func (s cluster) startStaying(flags ...string) *harness.Process {
	stay := harness.Program("stay")
	launcher := s.Head.Start(slices.Concat(job("h1,h2", 2, stay, flags...), []string{":", "-n", "2"}, harness.Wrapped(stay)))
	launcher.Await("pid ", 4)
	return launcher
}

func TestNobodyOutlivesAKilledPart(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"launcher", "volley-daemon", "--keep-daemon", "ssh"} {
		t.Run(victim, func(t *testing.T) {
			s := newCluster(t, 2)
			launcher := s.startStaying("--param", "failure_timeout=1h")
			switch victim {
			case "launcher":
				launcher.Signal(unix.SIGKILL)
			case "ssh":
				for pid, command := range s.Head.Processes() {
					if strings.Contains(command, " h2 exec ") {
						require.NoError(t, unix.Kill(pid, unix.SIGKILL))
					}
				}
			default:
				require.NoError(t, unix.Kill(find(t, s.Hosts[1], victim), unix.SIGKILL))
			}
			if result := launcher.Wait(); victim != "launcher" {
				assert.Equal(t, 1, result.Status)
				assert.Contains(t, result.Stderr, "volley run: host h2 was lost while running its ranks: ssh ended")
			}
			s.RequireIdle()
		})
	}
}

func TestSilenceEndsBothSides(t *testing.T) {
	s := newCluster(t, 2)
	launcher := s.startStaying("--param", "failure_timeout=1s")
	s.Hosts[1].Unplug()
	result := launcher.Wait()
	assert.Equal(t, 1, result.Status)
	assert.Equal(t, "volley run: host h2 was lost while running its ranks: silent for 3.8s (failure_timeout is 1s)\n", result.Stderr)
	s.RequireIdle()
}

func TestShortOutageIsHarmless(t *testing.T) {
	s := newCluster(t, 2)
	input, stdin := pipe(t)
	launcher := s.Head.Start(job("h1,h2", 2, harness.Program("relay")), from(input))
	launcher.Await("playing", 2)
	s.Hosts[0].Unplug()
	stdin.Close()
	time.Sleep(500 * time.Millisecond)
	s.Hosts[0].Plug()
	launcher.Wait().OK(t)
}

func TestDaemonThatNeverStarts(t *testing.T) {
	hosts := newCluster(t, 2)
	const starting = `^volley run: host h2 failed while starting its daemon: `
	const overdue = `no answer in 5s \(--launch-timeout\)`
	for name, c := range map[string]struct{ agent, want string }{
		"refused":         {`exec ssh -p 23 "$@"`, starting + `.*exit status 255\n  h2: ssh: .*Connection refused\n$`},
		"does nothing":    {`exit 0`, starting + `.*agent ended: exit status 0\n$`},
		"escapes":         {`printf 'a\033[2Jb' >&2; exit 3`, starting + ".*exit status 3\n  h2: a\\?\\[2Jb\n$"},
		"sleeps":          {`echo dozing >&2; trap '' TERM; sleep 600`, starting + overdue + `\n  h2: dozing\n$`},
		"is not heard":    {`ssh "$@" >/dev/null`, starting + overdue},
		"does not hear":   {`sleep 600 | ssh "$@"`, `^volley run: host h2 failed while preparing its ranks: ` + overdue},
		"has a terminal":  {`exec ssh -tt "$@"`, starting + `.*ssh -T`},
		"another version": {`echo 'volley daemon, protocol 0'; sleep 600`, starting + `its volley speaks protocol "0"`},
		"babbles":         {`exec yes`, starting + `1 MiB of other output`},
	} {
		t.Run(name, func(t *testing.T) {
			s := hosts.share(t)
			// Only h2 uses the agent, and the head has a daemon that must be ended.
			agent, timeout := s.write(strings.ReplaceAll(name, " ", "-")+"-agent", "#!/bin/sh\n"+c.agent), "1h"
			if strings.Contains(c.want, overdue) {
				timeout = "5s"
			}
			result := s.run("head,h2", 2, []string{"echo"}, "--launch-timeout", timeout, "--launch-agent", agent)
			assert.Equal(t, 1, result.Status)
			assert.Regexp(t, c.want, result.Stderr)
			assert.Empty(t, result.Stdout)
		})
	}
}

func TestUnknownHostAndMissingAgent(t *testing.T) {
	s := newCluster(t, 1)
	assert.Regexp(t, `host nonesuch failed while starting its daemon: ssh ended: exit status 255\n  nonesuch: ssh: Could not resolve`,
		s.run("h1,nonesuch", 2, []string{"echo"}, "--param", "failure_timeout=1s").Stderr)
	assert.Regexp(t, `host h1 failed while starting its daemon: .*"nonesuch": executable file not found`,
		s.run("h1", 1, []string{"echo"}, "--launch-agent", "nonesuch").Stderr)
}

func TestInterruptDuringStartUp(t *testing.T) {
	s := newCluster(t, 1)
	agent := s.write("agent", "#!/bin/sh\n[ $1 = h1 ] && exec ssh \"$@\"\nkill -INT $PPID; sleep 600")
	assert.Equal(t, harness.Result{Status: 130, Stderr: "volley: the job was ended by signal 2 (interrupt)\n"},
		s.run("h1,stuck", 2, []string{"echo"}, "--launch-agent", agent, "--launch-timeout", "1h", "--grace", "1h"))
}

func TestBannerAndNoRouteBackAreHarmless(t *testing.T) {
	s := newCluster(t, 2)
	s.Head.Shell(testenv.Command(t, "nft") + ` 'add table inet wall
		add chain inet wall in { type filter hook input priority 0; }
		add rule inet wall in tcp flags & (syn|ack) == syn drop'`)
	agent := s.write("agent", "#!/bin/sh\nexec ssh \"$1\" \"echo Welcome; echo mail >&2; printf 'no newline'; $2\"")
	assert.Equal(t, harness.Result{}, s.run("h1,h2", 2, harness.Program("ring"), "--launch-agent", agent))
}
