package check

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

// layoutWith deals ranks to hosts in turn.
func layoutWith(hosts, ranks int) layout {
	peers := make([]volley.Peer, ranks)
	for rank := range peers {
		peers[rank] = volley.Peer{Host: fmt.Sprint("h", rank%hosts), HostID: uint64(rank % hosts)}
	}
	return newLayout(peers)
}

func TestNamesDoNotDecideWhatIsOneHost(t *testing.T) {
	l := newLayout([]volley.Peer{{Host: "twin", HostID: 7}, {Host: "box1", HostID: 8}, {Host: "box2", HostID: 8}, {Host: "twin", HostID: 9}})
	assert.Equal(t, [][]int{{0}, {1, 2}, {3}}, l.ranks)
	assert.Equal(t, []string{"twin#0", "box1", "twin#3"}, l.names)
}

func TestEveryTwoHostsMeetOnceInAboutAsManyRoundsAsHosts(t *testing.T) {
	for hosts := 1; hosts <= 65; hosts++ {
		l := layoutWith(hosts, 3*hosts+1)
		met, tested := map[[2]int]bool{}, map[int]bool{}
		for _, round := range l.rounds() {
			busy := map[int]bool{}
			for _, ranks := range round {
				a, b := ranks[0], ranks[1]
				require.True(t, a < b && !busy[a] && !busy[b], "%d hosts: %v", hosts, round)
				busy[a], busy[b], tested[a], tested[b] = true, true, true, true
				if pair := [2]int{l.hostOf[a], l.hostOf[b]}; pair[0] != pair[1] {
					require.False(t, met[pair])
					met[pair] = true
				}
			}
		}
		assert.Len(t, met, hosts*(hosts-1)/2)
		assert.Len(t, tested, len(l.hostOf))
		assert.LessOrEqual(t, len(l.rounds()), hosts+2)
	}
}
