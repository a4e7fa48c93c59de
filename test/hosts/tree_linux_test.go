package hosts_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

// tree returns the flags for a tree, with an ssh that works on every host.
func (s cluster) tree(radix int, flags ...string) []string {
	return append([]string{"--param", fmt.Sprint("launch_radix=", radix), "--launch-agent", s.Dir + "/bin/ssh"}, flags...)
}

// routerLinks returns, for the head and each host, the last parts of the addresses that a router or the launcher has dialled.
// The job's tcp_ports must be 7400-7499.
func (s cluster) routerLinks() (links []string) {
	dialled := regexp.MustCompile(`10\.77\.0\.(\d+):74\d\d +users:\(\("volley"`)
	for _, h := range slices.Insert(slices.Clone(s.Hosts), 0, s.Head) {
		var children []string
		for _, match := range dialled.FindAllStringSubmatch(h.Shell("ss -Htnp state established"), -1) {
			children = append(children, match[1])
		}
		slices.Sort(children)
		links = append(links, strings.Join(children, " "))
	}
	return links
}

func (s cluster) requireLinks(want ...string) {
	require.EventuallyWithT(s.t, func(t *assert.CollectT) { assert.Equal(t, want, s.routerLinks()) }, testenv.Patience/2, testenv.Patience/1000)
}

func (s cluster) requireNoAgent() {
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		for _, h := range append(slices.Clone(s.Hosts), s.Head) {
			assert.Empty(t, h.Shell("ss -Htn state established '( sport = 22 )'"), "on %s", h.Name)
		}
	}, testenv.Patience/2, testenv.Patience/1000)
}

const inRange = "tcp_ports=7400-7499"

func TestTreeCarriesAJob(t *testing.T) {
	s := newCluster(t, 5)
	hosts := s.HostList(2) + ",head"
	direct := s.run(hosts, 11, harness.Program("mesh")).OK(t).Lines()
	for _, radix := range []int{1, 2} {
		assert.Equal(t, direct, s.run(hosts, 11, harness.Program("mesh"), s.tree(radix)...).OK(t).Lines())
	}

	chatter := job("h1,h2,h3:2", 4, harness.Program("chatter"), s.tree(1, "--grace", "1ms")...)
	require.NoError(t, ranks.CheckChatter(s.Head.Start(chatter, harness.ReadSlowly).Wait().OK(t).Stdout, 4))

	data := testenv.Random(0, 2<<20)
	result := s.Head.Start(job("h1,h2", 2, harness.Shell(`[ $PMI_RANK = 1 ] || sha256sum`), s.tree(1)...), from(bytes.NewReader(data))).Wait()
	assert.Equal(t, harness.Result{Stdout: fmt.Sprintf("%x  -\n", sha256.Sum256(data))}, result)

	result = s.run("h1,h2,h3", 3, harness.Program("fail", "3"), s.tree(1)...)
	assert.Equal(t, 3, result.Status)
	assert.Regexp(t, `volley: rank 1 \(.* on h2\) exited with status 3\n$`, result.Stderr)

	result = s.run("h1,nonesuch,h2", 3, []string{"echo"}, s.tree(1, "--param", "failure_timeout=1s")...)
	assert.Regexp(t, `^volley run: host nonesuch failed while starting its daemon: .*255\n  nonesuch: ssh: Could not resolve`, result.Stderr)
}

func TestParentsStartAndDialTheirChildren(t *testing.T) {
	s := newCluster(t, 5)
	agent := s.write("agent", "#!/bin/sh\necho $(hostname) $1 >>"+s.Dir+"/logins; exec "+s.Dir+`/bin/ssh "$@"`)
	launcher := s.start(s.HostList(1), 5, harness.Program("stay"), s.tree(2, "--param", inRange, "--launch-agent", agent)...)
	launcher.Await("pid ", 5)
	assert.Equal(t, "h1 h2\nh1 h3\nh4 h5\nhead h1\nhead h4", s.Head.Shell("sort logins"))
	s.requireLinks("1 4", "2 3", "", "", "5", "")
	s.requireNoAgent()
	assert.Empty(t, s.Head.Shell("ss -Hltun"), "the launcher listens")
	for _, h := range s.Hosts {
		assert.Empty(t, h.Shell("ss -Hltn 'sport != 22 and ( sport < 7400 or sport > 7499 )'"))
	}

	port := regexp.MustCompile(`10\.77\.0\.1:(\d+) .*"volley"`).FindStringSubmatch(s.Hosts[0].Shell("ss -Hltnp"))
	require.NotNil(t, port)
	script := `: <>$0; echo 'GET / HTTP/1.1' >$0; exec 3<>$0; echo silent; exec cat <&3`
	s.Head.Start([]string{testenv.Command(t, "bash"), "-ec", script, "/dev/tcp/10.77.0.1/" + port[1]}).Await("silent", 1)

	launcher.Signal(unix.SIGTERM)
	assert.Equal(t, "volley: the job was ended by signal 15 (terminated)\n", launcher.Wait().Stderr)
	for _, h := range s.Hosts {
		assert.NotContains(t, fmt.Sprint(h.Processes()), "volley-daemon", "on %s, after the launcher", h.Name)
	}
}

func TestLauncherStartsWhatADaemonCannot(t *testing.T) {
	s := newCluster(t, 4)
	agent := s.write("agent", "#!/bin/sh\n[ $(hostname) = head ] && exec ssh \"$@\"\necho Permission denied >&2; exit 255")
	launcher := s.start(s.HostList(1), 4, harness.Program("stay"), s.tree(1, "--param", inRange, "--launch-agent", agent)...)
	launcher.Await("pid ", 4)
	s.requireLinks("1", "2", "3", "4", "")
	s.requireNoAgent()
	launcher.Signal(unix.SIGKILL)
}

func TestTreeWithNoPortLeft(t *testing.T) {
	s := newCluster(t, 2)
	result := s.run("h1,h2", 2, []string{"echo"}, s.tree(1, "--param", "tcp_ports=22")...)
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `^volley run: host h1 failed while starting its daemon: .*\n  h1: .*no port of tcp_ports=22-22 is free`, result.Stderr)
}

func TestPreloadGoesDownTheTree(t *testing.T) {
	s := newCluster(t, 3)
	s.Head.Shell(fmt.Sprintf("cp %s /run/volley; cp %s /run/program; cp /bin/echo /run", harness.Volley()[0], harness.Program("")[0]))
	agent := s.write("agent", "#!/bin/sh\nexec "+s.Dir+"/bin/ssh \"$1\" \"mkdir -p /run/tmp; export TMPDIR=/run/tmp; $2\"")
	start := func(program string, more ...string) *harness.Process {
		command := job("h1,h2,h3", 2, slices.Replace(harness.Program(program), 0, 1, "/run/program"), s.tree(1, "--preload-binary", "--launch-agent", agent)...)
		return s.Head.Start(append(slices.Replace(command, 0, 1, "/run/volley"), more...))
	}
	requireNoCopies := func() {
		for _, h := range s.Hosts {
			assert.Empty(t, h.Shell("ls /run/tmp"), "on %s", h.Name)
		}
	}
	last := slices.Concat([]string{":", "-n", "1"}, slices.Replace(harness.Program("mesh"), 0, 1, "/run/program"))
	assert.Len(t, start("mesh", last...).Wait().OK(t).Lines(), 3)
	requireNoCopies()

	killed := start("stay")
	killed.Await("pid ", 2)
	assert.Equal(t, "0\nvolley", s.Hosts[1].Shell("ls /run/tmp/*"))
	require.NoError(t, unix.Kill(findRouter(t, s.Hosts[0]), unix.SIGKILL))
	assert.Equal(t, 1, killed.Wait().Status)
	s.RequireIdle()
	requireNoCopies()
}

func TestManyHostsBehindOneJumpHost(t *testing.T) {
	s := newCluster(t, 1)
	// Every host is h1, whose sshd then admits two logins at a time.
	s.Hosts[0].Shell(`sed 's/MaxStartups 100/MaxStartups 2/' sshd_config >jump_config; echo 'PidFile /run/jump.pid' | cat - jump_config >jump
		` + testenv.Command(t, "sshd") + ` -p 2222 -f "$PWD/jump"`)
	agent := s.write("agent", "#!/bin/sh\nshift; exec ssh -p 2222 h1 \"$@\"")
	result := s.run("n[1-12]", 12, []string{"hostname"}, "--launch-agent", agent, "--param", "failure_timeout=1m")
	assert.Equal(t, harness.Result{Stdout: strings.Repeat("h1\n", 12)}, result)
}

func TestInterruptOvertakesTheCopies(t *testing.T) {
	s := newCluster(t, 2)
	s.Head.Shell("cp /bin/true /run/large; truncate -s 200M /run/large; tc qdisc add dev h1 root tbf rate 200mbit burst 256k latency 50ms")
	launcher := s.start("h1,h2", 2, []string{"/run/large"}, s.tree(1, "--preload-binary", "--param", "failure_timeout=1h")...)
	s.Hosts[1].Shell("until pgrep --ns $$ --nslist net -xf volley-daemon; do sleep 0.01; done")
	launcher.Signal(unix.SIGTERM)
	assert.Equal(t, 143, launcher.Wait().Status)
}
