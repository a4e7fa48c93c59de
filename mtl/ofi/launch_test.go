//go:build ofi && linux

package ofi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Programs{
		"loaded": inJob(func(*volley.Process) error {
			maps, err := os.ReadFile("/proc/self/maps")
			fmt.Println(bytes.Contains(maps, []byte("libfabric")))
			return err
		}),
		"fault":    inJob(fault),
		"linger":   inJob(func(*volley.Process) error { fmt.Println("ready"); time.Sleep(time.Hour); return nil }),
		"spawn":    inJob(spawn),
		"survive":  inJob(survive),
		"barrier":  inJob(func(*volley.Process) error { return nil }),
		"differ":   differ,
		"try-open": tryOpen,
	})
}

// differ gives rank 1 a setting of its own. Only the named rank enters a barrier: if both did, one could
// end the job for having been abandoned, before the other had printed the cause.
func differ(args []string) error {
	var opts []volley.Option
	if name, value, _ := strings.Cut(args[0], "="); os.Getenv("PMI_RANK") == "1" {
		opts = append(opts, volley.WithParam(name, value))
	}
	p, err := volley.Init(forever, opts...)
	if err != nil {
		return err
	}
	if os.Getenv("PMI_RANK") != args[1] {
		time.Sleep(time.Hour)
	}
	return errors.Join(p.World().Barrier(forever), p.Close())
}

var forever = context.Background()

// inJob calls f once the ranks have talked.
func inJob(f func(*volley.Process) error) func([]string) error {
	return func([]string) error {
		p, err := volley.Init(forever)
		if err != nil {
			return err
		}
		err = p.World().Barrier(forever)
		if err == nil {
			err = f(p)
		}
		return errors.Join(err, p.Close())
	}
}

var nowhere *int

func fault(*volley.Process) error {
	defer func() { fmt.Println(recover()) }()
	*nowhere = 1
	return nil
}

const long = 1 << 20

func spawn(p *volley.Process) error {
	if parent := p.Parent(); parent != nil {
		return errors.Join(parent.Send(forever, 0, 0, make([]byte, long)), parent.Disconnect(forever))
	}
	child, err := p.World().Spawn(forever, 0, volley.Command{Path: os.Args[0], Args: os.Args[1:], N: 1})
	if err != nil {
		return err
	}
	got, _, err := child.RecvAppend(forever, 0, 0, nil)
	peer, _ := child.Peer(0)
	fmt.Println(len(got), peer.Transports)
	return errors.Join(err, child.Disconnect(forever))
}

// survive has rank 2 die once it has asked for a long message, so that the send never completes.
func survive(p *volley.Process) error {
	world, buf := p.World(), make([]byte, long)
	switch world.Rank() {
	case 2:
		m, err := world.Mprobe(forever, 0, 0)
		m.Irecv(buf)
		return errors.Join(err, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	case 0:
		_ = world.Send(forever, 2, 0, buf) // it may just succeed
	}
	if _, err := world.Recv(forever, 2, 1, nil); !errors.Is(err, volley.ErrProcFailed) {
		return fmt.Errorf("from the dead: %w", err)
	}
	rest, err := world.Shrink(forever)
	if err == nil {
		err = volley.Bcast(forever, rest, 0, buf)
		fmt.Println(rest.Size())
	}
	return err
}

func over(provider string, more ...string) []string {
	return append(more, "--param", "pml=cm", "--param", "mtl=ofi", "--param", "ofi_provider="+provider)
}

func onProviders(t *testing.T, test func(t *testing.T, provider string)) {
	t.Parallel()
	for _, provider := range []string{"shm", "tcp;ofi_rxm"} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			test(t, provider)
		})
	}
}

func TestTheLibraryIsLoadedOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []string{"false", "false"}, harness.Run(t, 2, "loaded").OK(t).Lines())
	assert.Equal(t, []string{"true", "true"}, harness.Run(t, 2, "loaded", "--param", "mtl=ofi").OK(t).Lines())
}

func TestANilDereferenceIsStillAPanic(t *testing.T) {
	onProviders(t, func(t *testing.T, provider string) {
		assert.Equal(t, 2, strings.Count(harness.Run(t, 2, "fault", over(provider)...).OK(t).Stdout, "nil pointer dereference"))
	})
}

func TestSIGTERMStillKills(t *testing.T) {
	onProviders(t, func(t *testing.T, provider string) {
		alone := harness.Start(t, harness.Program("linger"), harness.Env("VOLLEY_MTL=ofi", "VOLLEY_OFI_PROVIDER="+provider))
		alone.Await("ready", 1)
		alone.Signal(syscall.SIGTERM)
		assert.Equal(t, -1, alone.Wait().Status)
	})
}

func TestASpawnedJobIsReached(t *testing.T) {
	onProviders(t, func(t *testing.T, provider string) {
		assert.Equal(t, []string{"1048576 [ofi]"}, harness.Run(t, 1, "spawn", over(provider)...).OK(t).Lines())
	})
}

func TestLongMessagesGoOnAfterADeath(t *testing.T) {
	onProviders(t, func(t *testing.T, provider string) {
		result := harness.Run(t, 3, "survive", over(provider, "--ft")...)
		assert.Equal(t, []string{"2", "2"}, result.Lines(), result.Stderr)
	})
}

func TestRanksThatChoseDifferentlyEndTheJob(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"pml=ob1", "ofi_provider=tcp;ofi_rxm"} {
		for caller := range 2 {
			result := harness.Run(t, 2, fmt.Sprint("differ ", setting, " ", caller), over("shm")...)
			assert.NotZero(t, result.Status)
			assert.Contains(t, result.Stderr, "all must choose alike", "%s, rank %d", setting, caller)
		}
	}
}

func TestAProviderWithoutItsHardwareIsNamed(t *testing.T) {
	t.Parallel()
	result := harness.Run(t, 1, "barrier", over("psm2")...)
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, `mtl ofi was asked for, but is unavailable: provider "psm2"`)
}
