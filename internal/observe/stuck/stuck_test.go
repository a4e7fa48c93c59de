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
	} {
		assert.Equal(t, want, exportedName("github.com/volley/volley"+function))
	}
}
