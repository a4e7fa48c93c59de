package tcp

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/btltest"
	"github.com/volley/volley/internal/testing/testenv"
)

// Each scenario runs in two copies of the test binary, in new network namespaces that are joined
// by the cable eth0 and by nothing else. Rank 0 dials rank 1.
var scenarios = map[string]struct {
	setUp      string // a shell script, in which $n is 1 on one host and 2 on the other
	interfaces string
	failure    string
}{
	"decoys": {setUp: `
		ip link add eth9 type bridge; ip addr add 172.17.0.1/16 dev eth9; ip link set eth9 up
		ip addr add 10.8.$n.1/16 dev eth0; ip neigh add 10.8.2.1 lladdr 02:00:00:00:00:99 dev eth0
		ip addr add 10.9.0.$n/24 dev eth0`, interfaces: "^absent0"},
	"bridge": {setUp: `
		ip link add br0 type bridge; ip link set eth0 master br0; ip addr add 10.9.0.$n/24 dev br0; ip link set br0 up`, interfaces: "br0"},
	"IPv6 only":            {setUp: `ip addr del 127.0.0.1/8 dev lo; ip addr add fd00::$n/64 dev eth0 nodad`, interfaces: "fd00::/8"},
	"IPv4 with link-local": {setUp: `ip addr add fe80::$n/64 dev eth0 nodad; ip addr add 10.9.0.$n/24 dev eth0`, interfaces: "eth0"},
	"IPv6 disabled": {setUp: `
		echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6; ip addr add 10.9.0.$n/24 dev eth0`, interfaces: "^lo"},
	"loopback":      {failure: `another host or network namespace.*127\.0\.0\.1.*tcp_if`},
	"IPv6 loopback": {setUp: `ip addr del 127.0.0.1/8 dev lo`, failure: `another host or network namespace.*::1`},
	"no path": {setUp: `
		ip addr add 10.8.$n.1/16 dev eth0; ip neigh add 10.8.2.1 lladdr 02:00:00:00:00:99 dev eth0
		ip addr add 10.$n.0.1/24 dev eth0`, interfaces: "eth0", failure: `10\.8\.2\.1:\d+: no answer.*10\.2\.0\.1:\d+: .*unreachable`},
}

const roleVariable = "TCP_TEST_ROLE"

func TestTwoHosts(t *testing.T) {
	for title, scenario := range scenarios {
		t.Run(title, func(t *testing.T) {
			switch os.Getenv(roleVariable) {
			case "":
				t.Parallel()
				isolate(t)
			case "dialer":
				beDialer(t, scenario.setUp, scenario.interfaces, scenario.failure)
			case "listener":
				beListener(t, scenario.setUp, scenario.interfaces)
			}
		})
	}
}

// TestConformanceAsBetweenHosts has every connection go from one address to another, so that links are encrypted and can be resumed.
func TestConformanceAsBetweenHosts(t *testing.T) {
	if os.Getenv(roleVariable) == "" {
		t.Parallel()
		isolate(t)
		return
	}
	shell(t, `ip link set lo up; ip addr add 10.9.0.1 dev lo; ip addr add 10.9.0.2 dev lo; ip route replace local 10.9.0.2 dev lo src 10.9.0.1 table local`)
	a, b := start(t, rankOf(0), with(t, "tcp_if", "10.9.0.2/32")), start(t, rankOf(1), with(t, "tcp_if", "10.9.0.2/32"))
	near, _ := a.dial(b)
	require.True(t, near.link.Encrypted() && near.link.redialer != nil)
	btltest.Run(t, func() btl.Transport { return New(a.params) })
	fmt.Println("the dialer has finished")
}

// again prepares to run the current test in a new network namespace.
func again(t *testing.T, role string) *exec.Cmd {
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(testenv.Watchdog(t), os.Args[0], "-test.run", pattern)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	return cmd
}

func isolate(t *testing.T) {
	asRoot := &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	probe := exec.Command(testenv.Command(t, "ip"), "link", "add", "type", "veth")
	probe.SysProcAttr = asRoot
	if output, err := probe.CombinedOutput(); err != nil {
		testenv.Missing(t, "this test needs network namespaces: %v %s", err, output)
	}
	cmd := again(t, "dialer")
	cmd.SysProcAttr = asRoot
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "the dialer has finished")
}

func shell(t *testing.T, format string, args ...any) {
	output, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func startHost(t *testing.T, rank int, setUp, interfaces string, timeout time.Duration) *process {
	testJob = 1 // the two processes must agree, and have their network to themselves
	shell(t, "n=%d; ip link set lo up; ip link set eth0 up\n%s", rank+1, setUp)
	return startWithTimeout(t, rankOf(rank), with(t, "tcp_if", interfaces), timeout)
}

const streamsBetweenHosts = 16

func beDialer(t *testing.T, setUp, interfaces, failure string) {
	cmd := again(t, "listener")
	orders, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	reports := bufio.NewReader(stdout)
	defer func() {
		orders.Close()
		rest, _ := io.ReadAll(reports)
		require.NoError(t, cmd.Wait(), "%s", rest)
		fmt.Println("the dialer has finished")
	}()
	shell(t, "ip link add eth0 type veth peer name eth0 netns %d", cmd.Process.Pid)
	fmt.Fprintln(orders, "plugged")
	timeout := time.Hour // a dead address must be overtaken, not waited for
	if failure != "" {
		timeout = time.Second
	}
	p := startHost(t, 0, setUp, interfaces, timeout)
	var published []byte
	_, err = fmt.Fscanf(reports, "%x\n", &published)
	require.NoError(t, err)

	if failure != "" {
		err := p.Connect(p.ctx, rankOf(1), published)
		require.Regexp(t, failure, err)
		require.NotErrorIs(t, err, btl.ErrGone)
		return
	}
	require.NoError(t, p.Connect(p.ctx, rankOf(1), published))
	fmt.Fprintln(orders, "connected")
	s := p.recorders[rankOf(1)][0]
	p.sendAll(s, numbered(1))
	payload := make([]byte, btl.MaxStream)
	for range streamsBetweenHosts {
		p.until(func() bool { return s.link.Stream(nil, payload, s) })
	}
	s.link.Shutdown()
	p.until(func() bool { return s.ended })
}

func beListener(t *testing.T, setUp, interfaces string) {
	orders := bufio.NewScanner(os.Stdin)
	require.True(t, orders.Scan())
	p := startHost(t, 1, setUp, interfaces, time.Hour)
	fmt.Printf("%x\n", p.record)
	if orders.Scan() {
		p.until(func() bool { return p.recorders[rankOf(0)][0].ended })
		s := p.recorders[rankOf(0)][0]
		require.NoError(t, s.err)
		require.Equal(t, 1+streamsBetweenHosts, s.arrived)
	}
}
