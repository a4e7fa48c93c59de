//go:build verbs && linux && amd64

package model_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

// visit has rank 0 swap messages with each other rank in turn. Those that the model moves whole are checked.
// A rank waits for its turn at a named pipe, since a receive would make contact.
func visit(pipes []string) error {
	return ranks.InJob(func(p *volley.Process) error {
		w, out, in := p.World(), make([]byte, 64<<10), make([]byte, 64<<10)
		swap := func(peer int) error {
			for i := range 300 {
				size := []int{i * 6, len(out)}[i%2]
				copy(out, testenv.Noise(i, size))
				if _, err := w.Sendrecv(forever, peer, 0, out[:size], peer, 0, in); err != nil {
					return err
				}
				if size < len(out) && !bytes.Equal(in[:size], out[:size]) {
					return fmt.Errorf("%d bytes are wrong", size)
				}
			}
			return nil
		}
		for rank := 1; rank < w.Size(); rank++ {
			var err error
			switch w.Rank() {
			case 0:
				err = cmp.Or(os.WriteFile(pipes[rank], nil, 0), swap(rank))
			case rank:
				_, err = os.ReadFile(pipes[rank])
				err = cmp.Or(err, swap(0))
			}
			if err != nil {
				return err
			}
		}
		if w.Size() > 2 {
			return nil
		}
		window, err := w.NewWindow(forever, 8)
		if err != nil {
			return err
		}
		return window.Free(forever)
	})
}

var countLine = regexp.MustCompile(`(?m)^\[0\] ?(model\d): (.*)$`)

// visited returns what rank 0 did with each device.
func (m model) visited(t *testing.T, n int, settings string) map[string]map[string]int {
	pipes := make([]string, n)
	for rank := range pipes {
		pipes[rank] = filepath.Join(t.TempDir(), "turn")
		require.NoError(t, syscall.Mkfifo(pipes[rank], 0o600))
	}
	log := m.run(t, settings+" MODEL_COUNT=1", harness.Job(n, harness.Program("visit", pipes...), "--tag-output")).Stderr
	devices := map[string]map[string]int{}
	for _, line := range countLine.FindAllStringSubmatch(log, -1) {
		devices[line[1]] = map[string]int{}
		for pair := range slices.Chunk(strings.Fields(line[2]), 2) {
			devices[line[1]][pair[0]], _ = strconv.Atoi(pair[1])
		}
	}
	require.NotEmpty(t, devices, log)
	return devices
}

func TestDevices(t *testing.T) {
	m := newModel(t)
	t.Run("the first full partition", func(t *testing.T) {
		assert.Equal(t, 1, m.visited(t, 2, "MODEL_PKEYS=0x7fff,0x8001")["model0"]["partition"])
	})
	for name, settings := range map[string]string{"less inline data than asked for": "MODEL_CLAMP=32", "no shared receive queue": "MODEL_SRQ=0"} {
		t.Run(name, func(t *testing.T) { assert.Greater(t, m.visited(t, 3, settings)["model0"]["requests"], 600) })
	}
	t.Run("reads in flight and relaxed ordering", func(t *testing.T) {
		d := m.visited(t, 2, "")["model0"]
		assert.Equal(t, 16, d["reads"])
		assert.Equal(t, [2]int{d["regions"] - 1, 0}, [2]int{d["relaxed"], d["relaxed_windows"]}, "all but the window")
	})
	t.Run("spare adapters cost nothing", func(t *testing.T) {
		devices := m.visited(t, 2, "MODEL_DEVS=8")
		require.Len(t, devices, 8)
		for name, d := range devices {
			isRail := name == "model0" || name == "model1"
			assert.Equal(t, [2]bool{isRail, isRail}, [2]bool{d["polls"] > 0, d["regions"] > 0}, name)
		}
	})
	t.Run("a dead adapter is waited for once", func(t *testing.T) {
		devices := m.visited(t, 4, "MODEL_DEVS=4 MODEL_DEAD=0 VOLLEY_VERBS_RAILS=1 VOLLEY_FAILURE_TIMEOUT=6s")
		assert.Equal(t, 1, devices["model0"]["unanswered"])
	})
}
