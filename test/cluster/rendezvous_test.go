package cluster_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

const secret = "correct horse battery staple"

func meetAt(address string, rank int) func(*exec.Cmd) {
	return harness.Env("VOLLEY_RENDEZVOUS="+address, "VOLLEY_SECRET="+secret, "VOLLEY_VERBOSE=on",
		fmt.Sprint("VOLLEY_RANK=", rank), fmt.Sprint("VOLLEY_SIZE=", jobSize))
}

// runUnlaunched starts rank 0 last, and expects all ranks to end with one status.
func runUnlaunched(t *testing.T, program string, args ...string) (all harness.Result) {
	address := testenv.ReserveAddress(t)
	var processes []*harness.Process
	for rank := jobSize - 1; rank >= 0; rank-- {
		processes = append(processes, harness.Start(t, harness.Program(program, args...), meetAt(address, rank)))
	}
	for i, p := range slices.Backward(processes) {
		result := p.Wait()
		if i < jobSize-1 {
			assert.Equal(t, all.Status, result.Status, result.Stderr)
		}
		all = harness.Result{Status: result.Status, Stdout: all.Stdout + result.Stdout, Stderr: all.Stderr + result.Stderr}
	}
	assert.NotContains(t, all.Stdout+all.Stderr, secret)
	return all
}

func TestRendezvous(t *testing.T) {
	t.Parallel()
	checkContract(t, runUnlaunched, false, true)
}

// A held rank has joined, and goes on when released.
type held struct {
	*harness.Process
	input io.Closer
}

func (h held) release() { h.input.Close() }

// hold starts a rank of the program stay for each prefix, whose ring leaves out rank 0.
func hold(t *testing.T, address string, prefixes [jobSize][]string) (job []held) {
	for rank, prefix := range prefixes {
		r, w, err := os.Pipe()
		require.NoError(t, err)
		t.Cleanup(func() { w.Close() })
		p := harness.Start(t, slices.Concat(prefix, harness.Program("stay", "1")), meetAt(address, rank), func(cmd *exec.Cmd) { cmd.Stdin = r })
		r.Close()
		job = append(job, held{p, w})
	}
	for _, h := range job {
		h.Await("joined", 1)
	}
	return job
}

// checkRingAfterRankZero has the others first talk when rank 0 has exited.
func checkRingAfterRankZero(t *testing.T, job []held) {
	job[0].release()
	job[0].Wait().OK(t)
	for _, h := range job[1:] {
		h.release()
	}
	for i, h := range job[1:] {
		result := h.Wait()
		assert.Zero(t, result.Status, "rank %d: %s", i+1, result.Stderr)
		assert.Contains(t, result.Lines(), ringLines(1, jobSize)[i])
	}
}

func TestFirstContactAfterRankZeroHasClosed(t *testing.T) {
	t.Parallel()
	checkRingAfterRankZero(t, hold(t, testenv.ReserveAddress(t), [jobSize][]string{}))
}

// The stopped rank finds the news of the handover in a connection that has long been closed.
func TestStoppedRankFollowsAHandover(t *testing.T) {
	t.Parallel()
	job := hold(t, testenv.ReserveAddress(t), [jobSize][]string{})
	job[1].Stop()
	job[0].release()
	job[0].Wait().OK(t)
	job[1].release()
	job[1].Signal(syscall.SIGCONT)
	checkRingAfterRankZero(t, job)
}

func TestFirstContactAfterRankZeroHasDied(t *testing.T) {
	t.Parallel()
	job := hold(t, testenv.ReserveAddress(t), [jobSize][]string{})
	job[0].Signal(syscall.SIGKILL)
	job[0].Wait()
	for _, h := range job[1:] {
		h.release()
		assert.Contains(t, h.Wait().Stderr, "lost rank 0, which kept the job's records")
	}
}

func TestRendezvousUnderALauncherWithoutPMI(t *testing.T) {
	script := `export VOLLEY_RANK=$SLURM_PROCID VOLLEY_SIZE=$SLURM_NTASKS VOLLEY_RENDEZVOUS=$0; exec "$@"`
	t.Setenv("VOLLEY_SECRET", secret)
	command := append(harness.Shell(script, testenv.ReserveAddress(t)), harness.Program("ring")...)
	assert.Equal(t, ringLines(0, jobSize), launcher{command: "srun --mpi=none -N 3"}.start(t, jobSize, command).Wait().OK(t).Lines())
}

// The rank that takes over the records is first on another host than rank 0, and then on the same.
func TestRendezvousBetweenHosts(t *testing.T) {
	t.Parallel()
	needSlurm(t)
	other := harness.Start(t, []string{"unshare", "--net", "sh", "-c", "echo ready; exec sleep 600"})
	other.Await("ready", 1)
	harness.Start(t, []string{"sh", "-ec", `
		ip link add near type veth peer name far netns $0; ip addr add 10.78.0.1/24 dev near; ip link set near up
		nsenter -n -t $0 sh -ec 'ip addr add 10.78.0.2/24 dev far; ip link set far up; ip link set lo up'`,
		fmt.Sprint(other.PID())}).Wait().OK(t)
	defer func() { harness.Start(t, []string{"ip", "link", "delete", "near"}).Wait().OK(t) }() // the kernel would take its time
	there := []string{"nsenter", "-n", "-t", fmt.Sprint(other.PID())}
	checkRingAfterRankZero(t, hold(t, "10.78.0.1:7400", [jobSize][]string{2: there, 3: there}))
	checkRingAfterRankZero(t, hold(t, "10.78.0.1:7400", [jobSize][]string{1: there, 2: there}))
}
