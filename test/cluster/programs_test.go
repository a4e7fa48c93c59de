package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
)

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

// ring sends each rank's number to the next.
func ring([]string) error {
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	return errors.Join(passOn(p.World(), 0), p.Close())
}

// passOn is a ring of the ranks from first on.
func passOn(world *volley.Comm, first int) error {
	rank, n := world.Rank(), world.Size()-first
	if err := world.Send(forever, first+(rank-first+1)%n, 0, []byte{byte(rank)}); err != nil {
		return err
	}
	got := make([]byte, 1)
	if _, err := world.Recv(forever, first+(rank-first+n-1)%n, 0, got); err != nil {
		return err
	}
	fmt.Printf("%d of %d heard %d\n", rank, world.Size(), got[0])
	return nil
}

func ringLines(first, size int) (lines []string) {
	for rank, n := first, size-first; rank < size; rank++ {
		lines = append(lines, fmt.Sprintf("%d of %d heard %d", rank, size, first+(rank-first+n-1)%n))
	}
	return lines
}

// exchange reads every rank's records, and prints its place.
func exchange([]string) error {
	m, err := ranks.Publish()
	if err != nil {
		return err
	}
	if err := ranks.ReadAll(m); err != nil {
		return err
	}
	fmt.Printf("%v of %d, distributed %v\n", m.Self(), m.Size(), m.(modex.Locality).Distributed())
	return errors.Join(m.Close(), goleak.Find())
}

// publishLocked first takes a shared lock on a directory, whose end shows that the rank has exited.
func publishLocked(path string) (m modex.Modex, dir int, err error) {
	if dir, err = unix.Open(path, unix.O_RDONLY, 0); err != nil {
		return nil, 0, err
	}
	if err := unix.Flock(dir, unix.LOCK_SH); err != nil {
		return nil, 0, err
	}
	m, err = ranks.Publish()
	return m, dir, err
}

// orphan names its parent, and stays outside the library.
func orphan(args []string) error {
	if _, _, err := publishLocked(args[0]); err != nil {
		return err
	}
	fmt.Println("parent", os.Getppid())
	time.Sleep(2 * testenv.Patience)
	return nil
}

// late has the last rank read nothing until the others have exited.
func late(args []string) error {
	m, dir, err := publishLocked(args[0])
	if err != nil {
		return err
	}
	if m.Self().Rank < m.Size()-1 {
		return m.Close()
	}
	if err := unix.Flock(dir, unix.LOCK_EX); err != nil {
		return err
	}
	time.Sleep(200 * time.Millisecond) // for their hosts' servers to follow them
	if err := ranks.ReadAll(m); err != nil {
		return err
	}
	fmt.Println("read them all")
	return m.Close()
}

// abort has the last rank abort, while the others are outside the library.
func abort(args []string) error {
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	if p.World().Rank() == p.World().Size()-1 {
		code, _ := strconv.Atoi(args[0])
		p.Abort(code, "out of cheese")
	}
	time.Sleep(2 * testenv.Patience)
	return nil
}

// parent gives children before and after Init, and itself, a chance to take its rank.
func parent([]string) error {
	child := func() {
		command := harness.Program("ring")
		output, _ := exec.Command(command[0], command[1:]...).CombinedOutput() // the output tells
		fmt.Print("child: ", string(output))
	}
	child()
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	child()
	_, err = volley.Init(forever)
	fmt.Println("again:", err)
	return errors.Join(passOn(p.World(), 0), p.Close())
}

// impatient has rank 0 give up on a fence that the others never enter.
func impatient([]string) error {
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	if m.Self().Rank > 0 {
		time.Sleep(2 * testenv.Patience)
	}
	ctx, cancel := context.WithTimeout(forever, 50*time.Millisecond)
	defer cancel()
	fmt.Println("fence:", m.Fence(ctx), "close:", m.Close())
	return errors.New("gave up")
}

// stay joins, waits for its input to end, and then takes part in a ring of the ranks from args[0] on.
func stay(args []string) error {
	p, err := volley.Init(forever, volley.WithParam("host_cutoff", "0"))
	if err != nil {
		return err
	}
	fmt.Println("joined")
	first, _ := strconv.Atoi(args[0])
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil || p.World().Rank() < first {
		return errors.Join(err, p.Close())
	}
	return errors.Join(passOn(p.World(), first), p.Close())
}

// spawnOn starts a copy of itself on the host in args, which says where it is.
func spawnOn(args []string) error {
	return ranks.InJob(func(p *volley.Process) error {
		other := p.Parent()
		if other != nil {
			fmt.Println("child on", os.Getenv("SLURMD_NODENAME"), "in step", os.Getenv("SLURM_STEP_ID"))
			return other.Barrier(forever)
		}
		other, err := p.World().Spawn(forever, 0, volley.Command{Path: os.Args[0], Args: os.Args[1:], N: 1, Hosts: args})
		if err != nil {
			return err
		}
		return other.Barrier(forever)
	})
}
