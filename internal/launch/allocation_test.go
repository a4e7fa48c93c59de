package launch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch/batch"
	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/launch/spawn"
)

func TestSpawnsStayWithinAnAllocation(t *testing.T) {
	nodes, err := hostfile.ParseList("n[1-3]")
	require.NoError(t, err)
	job := Job{Programs: []Program{{Path: "app"}}, Allocation: &batch.Allocation{Manager: batch.Slurm, Hosts: nodes, Here: "n2"}}
	hosts, given, err := job.place(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 3, job.Programs[0].N)

	commands := []spawn.Command{{N: 1}, {N: 2, Hosts: []string{"localhost,N3.cluster.test"}}}
	places, err := given.placeCommands(t.Context(), commands, hosts[0], placement.BySlot)
	require.NoError(t, err)
	assert.Equal(t, []placement.Host{{Name: "n1", Ranks: []int{0}}, {Name: "n2", Local: true, Ranks: []int{1}}, {Name: "n3", Ranks: []int{2}}}, places)

	_, err = given.placeCommands(t.Context(), []spawn.Command{{N: 1, Hosts: []string{"n4"}}}, hosts[0], placement.BySlot)
	assert.ErrorContains(t, err, "host n4 is not in Slurm's allocation")
}
