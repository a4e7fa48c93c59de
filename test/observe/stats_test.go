// Package observe_test checks monitoring and events, inside one process.
package observe_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

var monitorOn = volley.WithParam("monitor", "on")

func nameOf(t *testing.T, c *volley.Comm, rank int) volley.Name {
	peer, err := c.Peer(rank)
	assert.NoError(t, err)
	return peer.Name
}

func TestCountsFollowThePeerAcrossCommunicators(t *testing.T) {
	volleytest.Run(t, 2, func(ctx context.Context, p *volley.Process) error {
		world := p.World()
		reversed, err := world.Split(ctx, 0, -world.Rank())
		if err != nil {
			return err
		}
		other := nameOf(t, world, 1-world.Rank())
		assert.Empty(t, p.Stats().User)
		assert.NotZero(t, p.Stats().Collective[other].Messages)
		p.ResetStats()
		assert.Empty(t, p.Stats().Collective)

		for _, c := range []*volley.Comm{world, reversed} {
			_, err := c.Sendrecv(ctx, 1-c.Rank(), 0, make([]byte, 10), 1-c.Rank(), 0, make([]byte, 10))
			assert.NoError(t, err)
			assert.NoError(t, volley.Allreduce(ctx, c, []int64{1}, []int64{0}, volley.Sum))
		}
		assert.NoError(t, world.Send(ctx, volley.ProcNull, 0, nil))
		assert.NoError(t, reversed.Free())
		stats := p.Stats()
		assert.Equal(t, map[volley.Name]volley.Traffic{other: traffic(2, 10, 4)}, stats.User)
		assert.Equal(t, map[volley.Name]volley.Traffic{other: traffic(2, 8, 4)}, stats.Collective)
		return nil
	}, monitorOn)
}

func traffic(messages, length uint64, class int) volley.Traffic {
	sizes := make([]uint64, 64)
	sizes[class] = messages
	return volley.Traffic{Messages: messages, Bytes: messages * length, Sizes: sizes}
}

func TestEndpointsAndUnexpectedBytesNeedNoMonitor(t *testing.T) {
	ctx, job := testenv.Watchdog(t), volleytest.New(t, 3)
	sender, receiver := job.Process(0), job.Process(1)
	require.NoError(t, sender.World().Send(ctx, 1, 0, make([]byte, 100)))
	sender.World().Isend(1, 1, make([]byte, 1<<20)) // only announced
	_, err := receiver.World().Probe(ctx, 0, 1)
	require.NoError(t, err)

	sender.ResetStats()
	assert.Nil(t, sender.Stats().User)
	assert.Equal(t, 1, sender.Stats().Endpoints)
	assert.Zero(t, job.Process(2).Stats().Endpoints)
	assert.Equal(t, 100, receiver.Stats().UnexpectedBytes)
	_, err = receiver.World().Recv(ctx, 0, 0, make([]byte, 100))
	require.NoError(t, err)
	assert.Zero(t, receiver.Stats().UnexpectedBytes)
}

func TestWriteToNamesTheSender(t *testing.T) {
	prefix := filepath.Join(t.TempDir(), "run")
	ctx, p := testenv.Watchdog(t), volleytest.New(t, 2, volley.WithParam("monitor_file", prefix)).Process(1)
	require.NoError(t, p.World().Send(ctx, 0, 0, []byte("abc")))
	var live strings.Builder
	n, err := p.Stats().WriteTo(&live)
	require.NoError(t, err)
	assert.EqualValues(t, live.Len(), n)
	assert.Contains(t, live.String(), "\nE\t1\t0\t3 bytes\t1 msgs sent\t0,0,1,0,")

	require.NoError(t, p.Close())
	file, err := os.ReadFile(prefix + ".1.prof")
	require.NoError(t, err)
	assert.Equal(t, live.String(), string(file))
	assert.Len(t, p.Stats().User, 1, "after Close")

	_, err = volley.Stats{User: p.Stats().User}.WriteTo(io.Discard)
	assert.ErrorIs(t, err, volley.ErrInvalid)
}

func TestFileThatCannotBeWritten(t *testing.T) {
	ctx, dir := testenv.Watchdog(t), t.TempDir()
	for path, want := range map[string]string{dir + "/missing/run": "cannot write in " + dir + "/missing", dir + "/": "want the start of a file's name"} {
		_, err := volley.Init(ctx, volley.WithParam("monitor_file", path))
		assert.ErrorIs(t, err, volley.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}

	p, err := volley.Init(ctx, volley.WithParam("monitor_file", dir+"/run"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(dir))
	assert.ErrorIs(t, p.Close(), os.ErrNotExist)
}

var watchers = map[string][]volley.Option{
	"off":      nil,
	"monitor":  {monitorOn},
	"observer": {volley.WithObserver(func(volley.Event) {})},
}

// oneMessage returns a function that passes 8 bytes between two ranks, from one goroutine.
func oneMessage(tb testing.TB, opts []volley.Option) func() {
	ctx, job, buf := context.Background(), volleytest.New(tb, 2, opts...), make([]byte, 8)
	from, to := job.Process(0).World(), job.Process(1).World()
	pass := func() {
		if err := from.Send(ctx, 1, 0, buf); err != nil {
			tb.Fatal(err)
		}
		if _, err := to.Recv(ctx, 0, 0, buf); err != nil {
			tb.Fatal(err)
		}
	}
	pass()
	return pass
}

func TestWatchingAllocatesNothing(t *testing.T) {
	if race.Enabled {
		return // the detector allocates
	}
	for name, opts := range watchers {
		t.Run(name, func(t *testing.T) { assert.Zero(t, testing.AllocsPerRun(1000, oneMessage(t, opts))) })
	}
}

// BenchmarkMessage gives what watching adds to a send and its receive, as the difference from "off".
func BenchmarkMessage(b *testing.B) {
	for _, name := range []string{"off", "monitor", "observer"} {
		b.Run(name, func(b *testing.B) {
			pass := oneMessage(b, watchers[name])
			for b.Loop() {
				pass()
			}
		})
	}
}
