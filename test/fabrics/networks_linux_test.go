package fabrics_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testbed"
)

const swapped = 1 << 20

// swapAndWait swaps a long message with the rank half a job away, and closes when rank 0's input ends.
func swapAndWait([]string) error {
	return ranks.InJob(func(p *volley.Process) error {
		world := p.World()
		other := (world.Rank() + world.Size()/2) % world.Size()
		if _, err := world.Sendrecv(forever, other, 0, make([]byte, swapped), other, 0, make([]byte, swapped)); err != nil {
			return err
		}
		fmt.Println("swapped")
		if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
			return err
		}
		return world.Barrier(forever)
	})
}

func TestTheLibrariesKeepToTheNamedNetworkAndThePorts(t *testing.T) {
	var rows []fabrics.Row
	for _, row := range fabrics.Built {
		if strings.HasSuffix(row.Name, "-tcp") {
			row.Params, _, _ = strings.Cut(row.Params, " ") // without the device
			rows = append(rows, row)
		}
	}
	onRows(t, rows, func(t *testing.T, flags []string) {
		c := testbed.New(t, 2)
		c.AddDataNetwork()
		job := func(ports string, more ...string) []string {
			return harness.Job(4, harness.Program("swap-and-wait"),
				slices.Concat(flags, more, []string{"--host", "h1-data:2,h2-data:2", "--param", "tcp_ports=" + ports})...)
		}
		stdin, input, err := os.Pipe()
		require.NoError(t, err)
		defer stdin.Close()
		var running *harness.Process
		assert.Equal(t, []string{"eth1"}, c.Hosts[1].Carriers(swapped/4, func() {
			running = c.Head.Start(job("7410-7415"), func(cmd *exec.Cmd) { cmd.Stdin = stdin })
			running.Await("swapped", 4)
		}))
		onDataNetwork := 0
		for _, address := range c.Hosts[1].Listeners() {
			assert.Regexp(t, `:741[0-5]$`, address)
			onDataNetwork += strings.Count(address, "10.78.0.2:")
		}
		assert.GreaterOrEqual(t, onDataNetwork, 4, "each rank has the library's listener, and the tcp transport's")
		input.Close()
		running.Wait().OK(t)

		result := c.Head.Start(job("7420", "--param", "btl=shm")).Wait() // so that only the library wants a port
		assert.Equal(t, 1, result.Status)
		assert.Regexp(t, `mtl \w+: .*no port of tcp_ports=7420-7420 is free`, result.Stderr)
	})
}
