package registry_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestManyRanksOnOneCounter(t *testing.T) {
	t.Parallel()
	requireTickets(t, 12, harness.Start(t, harness.Job(12, script("draw", "await tickets 1200"))).Wait())
}

func TestNamesEndWithTheirPublisher(t *testing.T) {
	t.Parallel()
	steps := script("0 publish closed a", "1 publish killed b", "2 lookup closed", "2 lookup killed", "2 refused killed",
		"2 add go 1", "await go 1", "1 die", "2 take closed", "2 take killed")
	result := harness.Start(t, harness.Job(3, steps, "--ft")).Wait().OK(t)
	assert.Equal(t, []string{"closed is a", "killed is b", "took closed", "took killed"}, result.Lines())
}

func TestAWrapperDoesNotKeepAName(t *testing.T) {
	t.Parallel()
	steps := script("0 publish name a", "0 add go 1", "0 die", "1 await go 1", "1 take name")
	wrapped := harness.Shell(`"$0" "$@" || exec sleep 1000`, steps...)
	harness.Start(t, harness.Job(2, wrapped)).Await("took name", 1)
}

// Each rank closes as soon as it has drawn, whether or not it holds the registry.
func TestUnderHydra(t *testing.T) {
	t.Parallel()
	hydra := []string{testenv.Command(t, "mpiexec.hydra"), "-launcher", "fork", "-n", "4"}
	requireTickets(t, 4, harness.Start(t, append(hydra, script("draw")...)).Wait())
}

func startUnlaunched(t *testing.T, n int, command []string) (job []*harness.Process) {
	address := testenv.ReserveAddress(t)
	for rank := range n {
		job = append(job, harness.Start(t, command, harness.Env("VOLLEY_RENDEZVOUS="+address,
			"VOLLEY_SECRET=correct horse battery staple", fmt.Sprint("VOLLEY_RANK=", rank), fmt.Sprint("VOLLEY_SIZE=", n), "VOLLEY_FT=on")))
	}
	return job
}

func TestWithoutALauncher(t *testing.T) {
	t.Parallel()
	job := startUnlaunched(t, 3, script("draw"))
	requireTickets(t, 3, job[0].Wait(), job[1].Wait(), job[2].Wait())
}

func TestKilledHolder(t *testing.T) {
	t.Parallel()
	job := startUnlaunched(t, 3, script("add here 1", "0 await here 3", "0 die", "outlive"))
	for _, survivor := range job[1:] {
		// Its own addition may have been made and never answered.
		result := survivor.Wait()
		assert.Regexp(t, "volley: (lookup|arith): peer failed: the job's registry is lost", result.Stdout+result.Stderr)
	}
}

func TestSpawnedJobsShareTheRegistry(t *testing.T) {
	t.Parallel()
	steps := []string{"0 spawn", "draw", "await tickets 300", "part"}
	run := func(t *testing.T, command []string, variables ...string) {
		requireTickets(t, 3, harness.Start(t, command, harness.Env(variables...)).Wait())
	}
	t.Run("alone", func(t *testing.T) { run(t, script(steps...)) })
	t.Run("alone with a server", func(t *testing.T) { run(t, script(steps...), "VOLLEY_SERVER=file:"+startServer(t).path) })
	t.Run("launched", func(t *testing.T) { run(t, harness.Job(1, script(steps...))) })
	t.Run("launched with a server", func(t *testing.T) { run(t, startServer(t).job(1, steps...)) })
}
