//go:build ofi && linux

package ofi

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/mtl"
)

func sysfsWith(device, driver string) fstest.MapFS {
	return fstest.MapFS{device + "/device/uevent": {Data: []byte("DRIVER=" + driver + "\nPCI_CLASS=20800\n")}}
}

func TestOnlyItsOwnHardwareRaisesItsPriority(t *testing.T) {
	omniPath := sysfsWith("infiniband/opap1s0", "hfi1")
	for first, class := range map[string]fstest.MapFS{
		"psm2": omniPath, "efa": sysfsWith("infiniband/rdmap0s6", "efa"), "cxi": sysfsWith("cxi/cxi0", "cxi_ss1"),
	} {
		assert.Greater(t, priority(class, param.Values{}), mtl.PriorityOB1, first)
		assert.Equal(t, first, providers(class, mtl.Config{Distributed: true})[0])
		assert.NotContains(t, providers(class, mtl.Config{Distributed: true}), "tcp;ofi_rxm", "ob1 is the one to fall back on")
		assert.Empty(t, providers(class, mtl.Config{}), "a job on one host")
	}
	assert.Less(t, priority(sysfsWith("infiniband/mlx5_0", "mlx5_core"), param.Values{}), mtl.PriorityOB1)
	software, _, err := param.Resolve(param.Setting{Name: "ofi_provider", Value: "SHM"})
	require.NoError(t, err)
	assert.Less(t, priority(omniPath, software), mtl.PriorityOB1)
	assert.Equal(t, []string{"shm"}, providers(omniPath, mtl.Config{Params: software, Asked: true}))
}

func TestOPXIsTriedOnlyIfAskedFor(t *testing.T) {
	omniPath := sysfsWith("infiniband/opap1s0", "hfi1")
	assert.Equal(t, []string{"psm2"}, providers(omniPath, mtl.Config{Distributed: true}))
	assert.NotContains(t, providers(omniPath, mtl.Config{Distributed: true, Asked: true}), "opx")
	opx, _, err := param.Resolve(param.Setting{Name: "ofi_provider", Value: "opx"})
	require.NoError(t, err)
	assert.Less(t, priority(omniPath, opx), mtl.PriorityOB1)
	assert.Equal(t, []string{"opx"}, providers(omniPath, mtl.Config{Params: opx, Asked: true}))
}

func domains(t *testing.T, filter string) param.Values {
	params, _, err := param.Resolve(param.Setting{Name: "ofi_domain", Value: filter})
	require.NoError(t, err)
	return params
}

func TestRanksSpreadOverTheNearestAdapters(t *testing.T) {
	here, elsewhere := &fstest.MapFile{Data: []byte("0-99999\n")}, &fstest.MapFile{Data: []byte("100000\n")}
	pci := fstest.MapFS{"a/local_cpulist": elsewhere, "c/local_cpulist": here, "d/local_cpulist": elsewhere, "e/local_cpulist": here}
	var offers []fabric.Offer
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		offers = append(offers, fabric.Offer{Provider: "efa", Domain: name, PCI: name})
	}
	for filter, want := range map[string]string{"": "cece", "^c": "eeee", "^c,e": "bbbb", "a,d": "adad"} {
		var got strings.Builder
		for rank := range 4 {
			offer, err := choose(pci, offers, nil, mtl.Config{Self: core.Name{Rank: rank}, Params: domains(t, filter), Distributed: true})
			require.NoError(t, err)
			got.WriteString(offer.Domain)
		}
		assert.Equal(t, want, got.String(), filter)
	}
}

func TestLoopbackIsForAJobOnOneHost(t *testing.T) {
	offers := []fabric.Offer{{Domain: "docker0"}, {Domain: "lo"}, {Domain: "eth0"}}
	for _, c := range []struct {
		filter      string
		distributed bool
		want        string
	}{{"", false, "lo"}, {"", true, "docker0"}, {"^docker0", true, "eth0"}, {"eth0", false, "eth0"}} {
		offer, err := choose(nil, offers, nil, mtl.Config{Params: domains(t, c.filter), Distributed: c.distributed})
		require.NoError(t, err)
		assert.Equal(t, c.want, offer.Domain, "%+v", c)
	}
	_, err := choose(nil, offers, nil, mtl.Config{Params: domains(t, "ib0")})
	assert.ErrorContains(t, err, "docker0, eth0, lo")
}

func TestLoopbackRefusesAnotherMachine(t *testing.T) {
	for _, c := range []struct {
		localOnly bool
		address   string
	}{{true, "tcp elsewhere x"}, {true, "tcp  x"}, {false, "tcp elsewhere x"}} {
		_, err := (&transport{provider: "tcp", localOnly: c.localOnly}).Connect([]byte(c.address))
		assert.ErrorIs(t, err, errors.ErrUnsupported, "%+v", c)
	}
}

func TestOnlyStaleFilesAreRemoved(t *testing.T) {
	directory, long := t.TempDir(), time.Now().Add(-2*lockedWithin)
	stays := map[string]bool{filePrefix + "dead": false, filePrefix + "held": true, filePrefix + "new": true, "stranger": true}
	for name := range stays {
		require.NoError(t, os.WriteFile(filepath.Join(directory, name), nil, 0o600))
		if name != filePrefix+"new" {
			require.NoError(t, os.Chtimes(filepath.Join(directory, name), long, long))
		}
	}
	var held files
	held.hold(directory, filePrefix+"held")
	defer held.release()
	removeStale(directory)
	for name, want := range stays {
		_, err := os.Stat(filepath.Join(directory, name))
		assert.Equal(t, want, err == nil, name)
	}
}
