package trace_test

import (
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// lossyHost drops the first few long packets that arrive on its loopback.
func lossyHost(t *testing.T, drops int) *testbed.Host {
	testenv.Command(t, "nft")
	host := testbed.New(t, 0).Head
	host.Shell(fmt.Sprintf(`nft 'add table inet loss; add chain inet loss in { type filter hook input priority 0; }
		add rule inet loss in meta length > 5000 numgen inc mod 1000000 < %d drop'`, drops))
	return host
}

func TestDroppedPackets(t *testing.T) {
	t.Parallel()
	command := tracing(t, "--param", "btl=self,tcp", "-n", 2, harness.Program("pingpong", "5", "6000"))
	host := lossyHost(t, 2)
	r := reportOf(t, host.Start(command))
	assert.GreaterOrEqual(t, r.count("rank 0", "retransmits"), 2)
	assert.Regexp(t, `slow, .*\n  rank \d: \d+ retransmits in TCP`, r.text)
	byKernel := number(host.Shell(`awk '/^Tcp: [0-9]/ {print $13}' /proc/net/snmp`))
	assert.LessOrEqual(t, r.count("rank 0", "retransmits")+r.count("rank 1", "retransmits"), byKernel)
}

// unheard sends one long packet to itself. After the end of its input, it waits for one more retransmit.
func unheard([]string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	file, err := conn.(*net.TCPConn).File()
	if err != nil {
		return err
	}
	if _, err := conn.Write(make([]byte, 6000)); err != nil {
		return err
	}
	fmt.Println("ready")
	_, _ = os.Stdin.Read(make([]byte, 1))
	for first := -1; ; time.Sleep(time.Millisecond) {
		info, err := unix.GetsockoptTCPInfo(int(file.Fd()), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || first >= 0 && int(info.Total_retrans) > first {
			return err
		}
		first = int(info.Total_retrans)
	}
}

func TestRetransmitsOfWhatWasSentBeforeAttaching(t *testing.T) {
	t.Parallel()
	tracing(t)
	sender, release := startHeld(t, lossyHost(t, 1000).Command(harness.Program("unheard")...))
	bystander, _ := startHeld(t, harness.Program("obey", "0"))
	tracer := attach(t, "--pid", sender.PID(), "--pid", bystander.PID())
	release()
	sender.Wait().OK(t)
	tracer.Signal(unix.SIGTERM)
	r := reportOf(t, tracer)
	assert.Positive(t, r.count(nameOf(sender), "retransmits"))
	assert.Zero(t, r.count(nameOf(bystander), "retransmits"))
}
