package stuck

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/core"
)

func TestItemsInWords(t *testing.T) {
	r := Rank{Context: func(context uint64) (string, bool) {
		return []string{World, "communicator 1f"}[context/2], context%2 == 0
	}}
	five, stranger := core.Name{Rank: 5}, core.Name{Job: 0xab, Rank: 1}
	for want, item := range map[string]core.Item{
		"waits in a probe of any rank, any tag, in World": {Kind: core.PendingProbe, Rank: core.AnySource, Tag: core.AnyTag},
		"waits to receive from rank 2 (world rank 5), tag 0, 9 bytes, in communicator 1f: the data is on its way": {
			Kind: core.PendingRecv, Stage: core.Moving, Context: 2, Rank: 2, Peer: five, Len: 9,
		},
		"waits to send to rank 0 (00000000000000ab.1 of another job), 0 bytes, in a collective on communicator 1f: the link is full": {
			Stage: core.Queued, Context: 3, Peer: stranger, Tag: 77,
		},
		"holds an unmatched message from world rank 5, tag 0, 0 bytes, in communicator 1f": {Kind: core.HeldMessage, Context: 2, Rank: core.ProcNull, Peer: five},
	} {
		assert.Equal(t, want, r.describe(item))
	}
}

func TestOnlyTheAPICountsAsACall(t *testing.T) {
	for function, want := range map[string]string{
		".(*Comm).Recv": "Comm.Recv", ".Request.Wait": "Request.Wait", ".Allreduce[...]": "Allreduce",
		".(*Comm).send": "", ".Init.func1": "", ".glob..func1": "", "/internal/coll.(*Comm).Barrier": "",
		"/service.(*Client).Call": "service.Client.Call", "/service.(*workers).run": "",
	} {
		assert.Equal(t, want, exportedName("github.com/volley/volley"+function))
	}
}

func TestServicesInWords(t *testing.T) {
	assert.Equal(t, []string{
		"serves at unix:/a and :7; clients: 2",
		"is shutting down, or has yet to listen; clients: 0",
		"is a client of b:7, with no connection; calls that wait: 3; refused?",
		`has not answered calls of "slow": 2`,
		"owes answers to its client pid 9, over shm: 2",
	}, describeServices(core.Services{
		Servers: []core.ServerStats{{
			Addresses: []string{"unix:/a", ":7"},
			Methods:   map[string]core.CallStats{"slow": {Pending: 2}, "quick": {Calls: 5}},
			Clients:   []core.ConnStats{{Address: "pid 9", Transport: "shm", Calls: 2}, {Address: "pid 8"}},
		}, {}},
		Clients: []core.ClientStats{{ConnStats: core.ConnStats{Address: "b:7"}, Total: core.CallStats{Pending: 3}, Obstacle: "refused\x1b"}},
	}))
}
