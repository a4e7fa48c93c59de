package cluster_test

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/modex"
)

// survive has rank 2 die in the way that args names, and the others recover.
func survive(args []string) error {
	told := make(chan os.Signal, 1)
	signal.Notify(told, unix.SIGUSR1)
	p, err := volley.Init(forever, volley.WithParam("ft", "on"), volley.WithParam("failure_timeout", "1h"))
	if err != nil {
		return err
	}
	world := p.World()
	if _, err := world.Agree(forever, 0); err != nil {
		return err
	}
	if world.Rank() == 2 {
		if args[0] == "kill" {
			return unix.Kill(os.Getpid(), unix.SIGKILL)
		}
		os.Exit(3)
	}
	if _, err := world.Recv(forever, volley.AnySource, 0, nil); !errors.Is(err, volley.ErrProcFailed) && !errors.Is(err, volley.ErrRevoked) {
		return errors.Join(err, errors.New("want a failure"))
	}
	world.Revoke()
	survivors, err := world.Shrink(forever)
	if err != nil {
		return err
	}
	if args[0] == "exit" {
		<-told // Hydra can itself die if a host's ranks end before it has signalled them
	}
	return errors.Join(passOn(survivors, 0), p.Close())
}

func TestRecovery(t *testing.T) {
	for name, l := range map[string]struct{ command, how string }{
		"Slurm":          {"srun --mpi=pmi2 -N 3", "kill"},
		"Hydra":          {hydra + " -disable-auto-cleanup", "exit"},
		"Hydra on hosts": {hydra + " -disable-auto-cleanup -hosts a:2,b:3", "exit"},
	} {
		t.Run(name, func(t *testing.T) {
			result := launcher{command: l.command}.run(t, 5, "survive", l.how)
			assert.Subset(t, result.Lines(), ringLines(0, 4), "%+v", result)
		})
	}
}

// awaitDeaths has rank 0 hear from the launcher alone. Rank 1 closes, and the others exit without closing.
func awaitDeaths([]string) error {
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	m.(modex.Tolerant).ExpectFailures()
	if err := m.Fence(forever); err != nil {
		return err
	}
	if rank := m.Self().Rank; rank == 1 {
		return m.Close()
	} else if rank > 1 {
		os.Exit(3)
	}
	var dead []int
	for len(dead) < m.Size()-2 {
		ranks, err := m.(modex.Failures).AwaitFailures(forever)
		if err != nil {
			return err
		}
		dead = append(dead, ranks...)
	}
	slices.Sort(dead)
	fmt.Println("dead:", dead)
	return m.Close()
}

func TestHydraTellsOfDeaths(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "-pmi-port"} {
		t.Run(flags, func(t *testing.T) {
			result := launcher{command: strings.Join([]string{hydra, "-disable-auto-cleanup", flags}, " ")}.run(t, 5, "awaitDeaths")
			assert.Contains(t, result.Stdout, "dead: [2 3 4]\n", result.Stderr)
		})
	}
}
