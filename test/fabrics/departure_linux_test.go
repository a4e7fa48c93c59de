package fabrics_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

const departing = 6

// depart has rank 0 meet each other rank in turn, and start long messages both ways. The other dies or closes, as
// args[0] says, after a number of polls that follows from the seed in args[1].
func depart(args []string) error {
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	world := p.World()
	out, in := testenv.Noise(0, 8<<20), make([]byte, 8<<20)
	if world.Rank() == 0 {
		for peer := 1; peer < world.Size(); peer++ {
			for err = nil; err == nil; {
				_, err = world.Sendrecv(forever, peer, 0, out, peer, 0, in)
			}
			if !errors.Is(err, volley.ErrProcFailed) && !errors.Is(err, volley.ErrPeerClosed) {
				return err
			}
		}
		fmt.Println("survived")
		return p.Close()
	}

	for world.Rank() > 1 && !hasLeft(args[2], world.Rank()-1) {
		time.Sleep(time.Millisecond)
	}
	seed, _ := strconv.Atoi(args[1]) // the test wrote it
	random := rand.New(rand.NewPCG(uint64(seed), uint64(world.Rank())))
	world.Isend(0, 0, out)
	r := world.Irecv(0, 0, in)
	for range random.IntN(1 << random.IntN(12)) {
		if _, done, _ := r.Test(); done {
			break
		}
	}
	if err := os.WriteFile(fmt.Sprint(args[2], "/", world.Rank()), nil, 0o600); err != nil {
		return err
	}
	if args[0] == "dies" {
		return unix.Kill(os.Getpid(), unix.SIGKILL)
	}
	return p.Close()
}

func hasLeft(directory string, rank int) bool {
	_, err := os.Stat(fmt.Sprint(directory, "/", rank))
	return err == nil
}

func TestUCXSurvivesPeersThatLeaveAtAnyMoment(t *testing.T) {
	seeds := 1
	if testenv.Long() {
		seeds = 25
	}
	var rows []fabrics.Row
	for _, row := range fabrics.Built {
		if row.Name == "ucx-tcp" { // a rank that dies as it writes to a queue in shared memory blocks the others
			rows = append(rows, row)
		}
	}
	onRows(t, rows, func(t *testing.T, flags []string) {
		for _, fate := range []string{"dies", "closes"} {
			for seed := range seeds {
				job := harness.Job(1+departing, harness.Program("depart", fate, strconv.Itoa(seed), t.TempDir()), append(flags, "--ft")...)
				result := harness.Start(t, job).Wait()
				require.Equal(t, []string{"survived"}, result.Lines(), "%s, seed %d: %s", fate, seed, result.Stderr)
				require.NotContains(t, result.Stderr, "signal arrived during cgo execution")
			}
		}
	})
}
