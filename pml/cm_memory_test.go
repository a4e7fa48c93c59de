package pml_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml"
)

// A registrar is a transport that keeps the lengths of the blocks that are registered with it.
type registrar struct {
	mtl.Transport
	blocks  map[*byte]int
	refusal error
}

func (r *registrar) Register(memory []byte) error {
	if r.refusal == nil {
		r.blocks[&memory[0]] = len(memory)
	}
	return r.refusal
}

func (r *registrar) Deregister(memory []byte) { delete(r.blocks, &memory[0]) }

func startWithRegistrar(t *testing.T) (*volley.Process, *registrar) {
	n, r := newNetwork(), &registrar{blocks: map[*byte]int{}}
	n.limits.Unaided = 256
	c := n.component("net", mtl.PriorityHardware)
	open := c.Open
	c.Open = func(config mtl.Config) (_ mtl.Transport, err error) {
		r.Transport, err = open(config)
		return r, err
	}
	pml.Offer(t, c)
	return start(t, "")[0], r
}

func TestOnlyLongBlocksOfAllocAreRegistered(t *testing.T) {
	p, r := startWithRegistrar(t)
	_, err := p.Alloc(256)
	require.NoError(t, err)
	_, err = p.World().NewWindow(testenv.Watchdog(t), 1<<20)
	require.NoError(t, err)
	block, err := p.Alloc(257)
	require.NoError(t, err)
	assert.Equal(t, map[*byte]int{&block[0]: 257}, r.blocks)
	require.NoError(t, p.Free(block))
	assert.Empty(t, r.blocks)
}

func TestARefusedRegistrationFailsAlloc(t *testing.T) {
	p, r := startWithRegistrar(t)
	r.refusal = errors.New("no room in the adapter")
	_, err := p.Alloc(1 << 20)
	assert.ErrorIs(t, err, r.refusal)
}

func TestFreeAfterCloseLeavesTheTransportAlone(t *testing.T) {
	p, r := startWithRegistrar(t)
	block, err := p.Alloc(1 << 20)
	require.NoError(t, err)
	require.NoError(t, p.Close())
	require.NoError(t, p.Free(block))
	assert.Len(t, r.blocks, 1)
}
