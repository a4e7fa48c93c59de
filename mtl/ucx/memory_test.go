//go:build ucx && linux && cgo

package ucx

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/cgo/ucp"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
)

const piece = 64 << 10

// registered returns memory outside Go's heap that is registered with the transport.
func (e *end) registered(size int) []byte {
	memory, err := sys.MapAnonymous(size)
	require.NoError(e.t, err)
	e.t.Cleanup(func() {
		e.close()
		sys.Unmap(memory)
	})
	require.NoError(e.t, e.Transport.(mtl.Registrar).Register(memory))
	return memory
}

func (e *end) deregister(memory []byte) { e.Transport.(mtl.Registrar).Deregister(memory) }

func (e *end) recvInto(op mtl.Op, bits uint64, buf []byte) {
	taken, err := e.Transport.(mtl.PeerReceiver).RecvFrom(op, e.peer, bits, buf)
	require.True(e.t, taken, "%v", err)
}

// transfer moves a message to the other end, and checks it.
func (e *end) transfer(seed int, out, in []byte) {
	copy(out, testenv.Random(seed, len(out)))
	e.other.recvInto(9, 9, in)
	e.send(9, 9, out)
	require.NoError(e.t, e.other.await(9).Err)
	require.NoError(e.t, e.await(9).Err)
	require.True(e.t, bytes.Equal(out, in))
}

func TestAnyPartOfRegisteredMemoryIsABuffer(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b *end) {
		out, in := a.registered(piece), b.registered(piece)
		for i, size := range []int{300, 7999, 8000, piece - 1, piece} {
			a.transfer(i, out[piece-size:], in[:size])
		}
		a.deregister(out)
		a.transfer(5, out, in)
		b.deregister(in)
		a.transfer(6, out, in)
	})
}

func TestAFailureInRegisteredMemoryWaitsForItsOtherTransfers(t *testing.T) {
	for _, row := range fabrics.Of("ucx") {
		if row.Name == "ucx-sm" { // where long messages are copied
			continue
		}
		t.Run(row.Name, func(t *testing.T) {
			a := openEnd(t, row)
			gone := a.meet(row)
			a.greet()
			block := a.registered(2 * piece)
			_, _ = a.Recv(1, 1, 0, block[:piece])
			a.send(2, 2, block[piece:])
			gone.close()
			a.Disconnect(a.peer)

			b := a.meet(row)
			a.greet()
			require.Empty(t, a.done, "the receive still needs the key that the first peer was sent")
			b.send(1, 1, testenv.Random(1, piece))
			require.NoError(t, a.await(1).Err)
			require.Error(t, a.await(2).Err)
			a.transfer(2, block[piece:], b.registered(piece))
		})
	}
}

// regions returns the numbers of the memory regions that exist. The kernel counts up as it makes them.
func regions(t *testing.T) (numbers []int) {
	listing, err := exec.Command(testenv.Command(t, "rdma"), "--json", "resource", "show", "mr").Output()
	require.NoError(t, err)
	var all []struct{ MRN int }
	require.NoError(t, json.Unmarshal(listing, &all))
	for _, r := range all {
		numbers = append(numbers, r.MRN)
	}
	return numbers
}

func TestVerbsSeesRegisteredMemoryOnce(t *testing.T) {
	const transfers = 10
	row := fabrics.Row{Params: "ucx_tls=rc ucx_devices=" + rxe.Need(t)[0]}
	rxe.NeedVM(t) // where nothing else makes regions
	a := openEnd(t, row)
	b := a.meet(row)
	out, in := a.registered(piece), b.registered(piece)
	a.transfer(0, out, in) // UCX grows its own pools
	registrations := func() int {
		a.registered(1) // this and the next mark the count
		before := regions(t)
		for i := range transfers {
			a.transfer(i, out, in)
		}
		a.registered(1)
		after := regions(t)
		assert.Len(t, after, len(before)+1, "no transfer leaves a region")
		return slices.Max(after) - slices.Max(before) - 1
	}
	want := 0
	if strings.HasPrefix(ucp.Version(), "1.13.") { // which overlooks a receiver's handle
		want = transfers
	}
	assert.Equal(t, want, registrations())
	a.deregister(out)
	b.deregister(in)
	assert.Equal(t, 2*transfers, registrations(), "other memory is never cached")

	out = a.registered(piece)
	a.send(1, 1, out)
	before := regions(t)
	b.close()
	a.Disconnect(a.peer)
	require.Error(t, a.await(1).Err)
	after := regions(t)
	assert.NotContains(t, after, slices.Max(before), "the key that the peer was sent is void")
	assert.Greater(t, slices.Max(after), slices.Max(before), "the memory is registered again")
}
