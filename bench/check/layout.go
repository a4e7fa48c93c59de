package check

import (
	"fmt"
	"slices"

	"github.com/volley/volley"
)

// A layout says which ranks are on which host. Hosts are numbered in the order of their lowest ranks.
type layout struct {
	names  []string // by host
	ranks  [][]int  // by host, in order
	hostOf []int    // by rank
}

func layoutOf(world *volley.Comm) (l layout, err error) {
	peers := make([]volley.Peer, world.Size())
	for rank := range peers {
		peers[rank], err = world.Peer(rank)
		if err != nil {
			return layout{}, err
		}
	}
	return newLayout(peers), nil
}

// newLayout takes each rank's description. Hosts that share a name get their lowest ranks added to it.
func newLayout(peers []volley.Peer) (l layout) {
	numbers, uses := map[uint64]int{}, map[string]int{}
	for rank, peer := range peers {
		host, seen := numbers[peer.HostID]
		if !seen {
			host, l.names, l.ranks = len(l.names), append(l.names, peer.Host), append(l.ranks, nil)
			numbers[peer.HostID] = host
			uses[peer.Host]++
		}
		l.ranks[host], l.hostOf = append(l.ranks[host], rank), append(l.hostOf, host)
	}
	for host, name := range l.names {
		if uses[name] > 1 {
			l.names[host] = fmt.Sprint(name, "#", l.ranks[host][0])
		}
	}
	return l
}

// leaders returns each host's lowest rank, which stands for it towards other hosts.
func (l layout) leaders() (ranks []int) {
	for _, local := range l.ranks {
		ranks = append(ranks, local[0])
	}
	return ranks
}

// rounds returns every pair to test, lower rank first. No rank is twice in a round. First each rank meets its
// neighbours on its host, and then the leaders play a round-robin tournament.
func (l layout) rounds() [][][2]int {
	rounds := make([][][2]int, 2)
	for _, local := range l.ranks {
		for i := range len(local) - 1 {
			rounds[i%2] = append(rounds[i%2], [2]int{local[i], local[i+1]})
		}
	}
	// Hosts a and b meet in round a+b, modulo an odd number. An even count leaves the last host over, and that meets
	// the one that would have met itself.
	leaders := l.leaders()
	odd := (len(leaders) - 1) | 1
	tournament := make([][][2]int, odd)
	for b := range leaders {
		for a := range b {
			round := (a + b) % odd
			if b == odd {
				round = 2 * a % odd
			}
			tournament[round] = append(tournament[round], [2]int{leaders[a], leaders[b]})
		}
	}
	return slices.DeleteFunc(append(rounds, tournament...), func(round [][2]int) bool { return round == nil })
}

// partners returns the ranks with which rank is paired.
func (l layout) partners(rank int) (partners []int) {
	for _, ranks := range slices.Concat(l.rounds()...) {
		if i := slices.Index(ranks[:], rank); i >= 0 {
			partners = append(partners, ranks[1-i])
		}
	}
	return partners
}
