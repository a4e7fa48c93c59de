package hosts_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// neighbours prints the ranks that SplitShared groups this one with, and those that have its HostID.
func neighbours([]string) error {
	return inJob(func(world *volley.Comm) error {
		shared, err := world.SplitShared(forever)
		if err != nil {
			return err
		}
		self, err := world.Peer(world.Rank())
		var grouped, alike []int
		for rank := 0; rank < world.Size() && err == nil; rank++ {
			var peer volley.Peer
			peer, err = world.Peer(rank)
			if _, member := shared.Group().Rank(peer.Name); member {
				grouped = append(grouped, rank)
			}
			if peer.HostID == self.HostID {
				alike = append(alike, rank)
			}
		}
		fmt.Println(grouped, alike)
		return err
	})
}

func TestSplitSharedFollowsSharedMemory(t *testing.T) {
	s := newCluster(t, 2)
	for name, c := range map[string]struct{ script, btl string }{
		"two hosts with one name": {script: "echo twin >/proc/sys/kernel/hostname"},
		"a name for each rank":    {script: "echo box$PMI_RANK >/proc/sys/kernel/hostname"},
		"without shm":             {script: "true", btl: "tcp"},
		"without /proc":           {script: "echo twin >/proc/sys/kernel/hostname; " + hideProc},
		"copies of a running virtual machine": {script: "echo twin >/proc/sys/kernel/hostname; " + hideProc + `
			mkdir -p /proc/sys/kernel/random /proc/thread-self/ns
			echo clone >/proc/sys/kernel/random/boot_id; ln -s 'net:[1]' /proc/thread-self/ns/net`},
	} {
		t.Run(name, func(t *testing.T) {
			command := append([]string{testenv.Command(t, "unshare"), "--uts", "--mount"},
				harness.Shell("set -e; "+c.script+`; exec "$0" "$@"`, harness.Program("neighbours")...)...)
			result := s.share(t).run("h1:2,h2:2", 4, command, "--param", "btl="+c.btl).OK(t)
			assert.Equal(t, []string{"[0 1] [0 1]", "[0 1] [0 1]", "[2 3] [2 3]", "[2 3] [2 3]"}, result.Lines())
		})
	}
}

// hideProc leaves only what the harness needs of /proc.
const hideProc = `mount -t tmpfs none /proc; mkdir /proc/self; ln -s "$0" /proc/self/exe`
