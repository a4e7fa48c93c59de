//go:build verbs && linux && amd64

// Package model_test runs the verbs transport on a model of an adapter, c/adapter.c. The benchmarks time it at native speed, and the
// tests give it devices that soft-RoCE cannot stand for.
package model_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Programs{"visit": visit, "ping-pong": pingPong})
}

var forever = context.Background()

// compile builds one of the files in c.
func compile(t testing.TB, name string, flags ...string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	harness.Start(t, append([]string{testenv.Command(t, "cc"), "-O2", "-Wall", "-Werror", "-o", path, "c/" + name + ".c"}, flags...)).Wait().OK(t)
	return path
}

// A model is the library to preload.
type model string

func newModel(t testing.TB) model { return model(compile(t, "adapter", "-shared", "-fPIC")) }

// run runs a command on a fabric of its own. settings are variables, between spaces.
func (m model) run(t testing.TB, settings string, command []string) harness.Result {
	fabric, err := os.CreateTemp("/dev/shm", "volley-model")
	require.NoError(t, err)
	fabric.Close()
	defer func() { assert.NoError(t, os.Remove(fabric.Name())) }()
	env := append([]string{"LD_PRELOAD=" + string(m), "MODEL_FILE=" + fabric.Name(), "VOLLEY_BTL=verbs"}, strings.Fields(settings)...)
	return harness.Start(t, command, harness.Env(env...)).Wait().OK(t)
}
