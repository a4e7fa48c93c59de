//go:build ofi && linux

package ofi_test

import (
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/mtl/ofi"
)

// tryOpen opens a provider as a given rank would. It prints the error, and the PCI address of the provider's last offer.
func tryOpen(args []string) error {
	params, _, err := param.Resolve(param.Setting{Name: "ofi_provider", Value: args[0]})
	if err != nil {
		return err
	}
	rank, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	_, err = ofi.Component.Open(mtl.Config{
		Self: core.Name{Job: 7, Rank: rank}, Params: params, Logger: slog.New(slog.DiscardHandler), Asked: true, Distributed: true, Ops: 1,
	})
	fmt.Println(err)
	offers, free, err := fabric.Find(args[0])
	if err != nil {
		return err
	}
	defer free()
	fmt.Println("last at", offers[len(offers)-1].PCI)
	return nil
}

func TestOnAMockOfTheLibrary(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	output, err := exec.Command(testenv.Command(t, "cc"), "-shared", "-fPIC", "-o", filepath.Join(dir, "libfabric.so.1"), "testdata/mock_libfabric.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	open := func(provider string, rank int, env ...string) string {
		return harness.Start(t, harness.Program("try-open", provider, strconv.Itoa(rank)), harness.Env(append(env, "LD_LIBRARY_PATH="+dir)...)).Wait().OK(t).Stdout
	}

	assert.Contains(t, open("efa", 0), "with API 1.18\n")
	assert.Contains(t, open("efa", 0, "MOCK_MINOR=17"), "with API 1.17\n")

	assert.Contains(t, open("efa", 0), "last at fffe:0b:1b.2\n")
	for rank, domain := range []string{"first", "second", "first"} {
		assert.Contains(t, open("efa", rank), "opening "+domain+" with")
		assert.Contains(t, open("cxi", rank), "opening "+domain+" with")
		assert.Contains(t, open("verbs;ofi_rxm", rank), "opening first with", "its adapters may be on different networks")
	}

	assert.Contains(t, open("opx", 0), "not safe for Go's heap")
	assert.Regexp(t, "FI_OPX_UUID=[0-9a-f]{32}\n", open("opx", 0))
	assert.Contains(t, open("opx", 0, "FI_OPX_UUID=abc"), "FI_OPX_UUID=abc\n")
}
