package testbed

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

// AddDataNetwork joins the hosts' eth1 by the head's bridge br1. There h1 is "h1-data" at 10.78.0.1, and so on.
func (c *Cluster) AddDataNetwork() {
	c.Head.Shell("ip link add br1 up type bridge; ip addr add 10.78.0.254/24 dev br1")
	for i, h := range c.Hosts {
		c.Head.Shell(fmt.Sprintf("ip link add %s-data master br1 up type veth peer name eth1 netns %d; echo 10.78.0.%d %[1]s-data >>hosts", h.Name, h.holder, i+1))
		h.Shell(fmt.Sprintf("ip addr add 10.78.0.%d/24 dev eth1; ip link set eth1 up", i+1))
	}
}

// Carriers returns which of eth0 and eth1 send and receive more than so many bytes during work.
func (h *Host) Carriers(bytes int, work func()) (devices []string) {
	before := []int{h.traffic("eth0"), h.traffic("eth1")}
	work()
	for i, device := range []string{"eth0", "eth1"} {
		if h.traffic(device)-before[i] > bytes {
			devices = append(devices, device)
		}
	}
	return devices
}

func (h *Host) traffic(device string) (total int) {
	for count := range strings.FieldsSeq(h.Shell("cat /sys/class/net/" + device + "/statistics/[rt]x_bytes")) {
		bytes, err := strconv.Atoi(count)
		require.NoError(h.cluster.t, err)
		total += bytes
	}
	return total
}

// Listeners returns the TCP addresses at which anything but sshd listens.
func (h *Host) Listeners() (addresses []string) {
	for line := range strings.Lines(h.Shell(testenv.Command(h.cluster.t, "ss") + " -Hltn 'sport != 22'")) {
		addresses = append(addresses, strings.Fields(line)[3])
	}
	return addresses
}
