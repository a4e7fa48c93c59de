package modex

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/volley/volley/internal/pmi"
)

// Detect connects to the launcher that started this process, by PMI-1, PMI-2 or, with the build tag
// "pmix", PMIx. Failing that it joins the job that VOLLEY_RENDEZVOUS names, or forms a job of one.
// Under a launcher that it cannot talk to, it fails rather than run as many jobs of one.
//
// A rank is taken once. Under a launcher a second call fails, and programs that this one starts
// never join in its place.
func Detect(ctx context.Context) (Modex, error) {
	// Hydra on a port passes on the socket of the launcher that started it, such as Slurm.
	if inherited != nil && (portRankID() == "" || portMethod.claim() != nil) {
		return withHydra(inherited.join(ctx))
	}
	if j, found := findJoinMethod(); found {
		return withHydra(j.enter(ctx))
	}
	if err := checkAlone(); err != nil {
		return nil, err
	}
	return newAlone(), nil
}

// Launched reports whether a launcher's variables, or a rendezvous's, are in the environment.
func Launched() bool {
	_, found := findJoinMethod()
	return found || inherited != nil || len(launchersPresent()) > 0
}

// A launcher is known by the variables that it sets.
type launcher struct {
	name   string
	marker string // set in each process that it starts
	size   string // the variable that counts those, if there is one
	advice string
	unless func() bool // reports that the marker is not this launcher's doing; it may be nil
}

const (
	usePMIx  = pmixAdvice + ", or start the program with `volley run`, MPICH's mpiexec or `srun --mpi=pmi2`"
	useSlurm = "use `srun --mpi=pmi2`, or `srun --mpi=pmix` with a program built with `-tags pmix`"
	usePALS  = "start the program with `volley run`, or set PALS_PMI=pmix for a program built with `-tags pmix`"
	useOwn   = "start the program with `volley run`"

	envPALSRank = "PALS_RANKID"
	envALPSRank = "ALPS_APP_PE"
)

// Order matters: a launcher that gives no size is ignored only if an earlier one says that there is one task.
var launchers = []launcher{
	{"a PMI launcher that listens on a port", envPort, "", "it must also set " + envID, nil},
	{"a PMI launcher such as `volley run` or mpiexec", pmi.EnvSize, pmi.EnvSize,
		"its socket (" + pmi.EnvFD + ") belongs to the rank that started this program, or a wrapper closed it", underCrayPMI},
	{"a PMI launcher", pmi.EnvFD, "", "it must set " + pmi.EnvRank + " and " + pmi.EnvSize + ", and leave that socket open", nil},
	{"IBM's jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", pmixAdvice + ", or " + useOwn, nil}, // it sets Open MPI's too
	{"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", usePMIx, nil},
	{"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "use `flux run -o pmi=simple`", nil},
	{"Slurm", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", useSlurm, inSlurmShell},
	{"Slurm", "SLURM_PROCID", "SLURM_NTASKS", useSlurm, inSlurmScript},
	{"HPE's PALS", envPALSRank, pmi.EnvSize, usePALS, inFlux}, // Slurm and Flux set it too, for Cray's PMI
	{"Cray's aprun", envALPSRank, pmi.EnvSize, useOwn, nil},
	{"IBM's poe", "MP_CHILD", "MP_PROCS", useOwn, nil},
	{"MVAPICH's mpirun_rsh", "MPIRUN_RANK", "MPIRUN_NPROCS", useOwn + " or MPICH's mpiexec", nil},
	{"a PMI launcher", pmi.EnvRank, "", "it must set " + pmi.EnvFD + " or " + envPort, nil},
	{"a PMIx launcher", "PMIX_RANK", "", usePMIx, nil},
}

func isSet(variable string) bool { return os.Getenv(variable) != "" }

// underCrayPMI reports whether PMI_SIZE is meant for Cray's PMI library, which has no socket.
func underCrayPMI() bool {
	return (isSet(envPALSRank) || isSet(envALPSRank)) && !isSet(pmi.EnvFD) && !isSet(envClaim)
}

// inSlurmShell is true in salloc's shell, where that is an interactive step.
func inSlurmShell() bool { return os.Getenv("SLURM_STEP_ID") == "4294967290" }

// inSlurmScript is true there and in a batch script. Each has a task's variables, though there is only one of it.
func inSlurmScript() bool { return inSlurmShell() || os.Getenv("ENVIRONMENT") == "BATCH" }

// inFlux is true in a Flux instance. Its batch script inherits what was set for the instance's brokers.
func inFlux() bool { return isSet("FLUX_URI") }

func launchersPresent() (present []launcher) {
	for _, l := range launchers {
		if isSet(l.marker) && (l.unless == nil || !l.unless()) {
			present = append(present, l)
		}
	}
	return present
}

// checkAlone fails if this process may be one of several that a launcher started.
func checkAlone() error {
	saidOne := false
	for _, l := range launchersPresent() {
		size, err := strconv.Atoi(os.Getenv(l.size))
		switch {
		case err == nil && size == 1:
			saidOne = true
		case err == nil:
			return l.unusable(l.size)
		case !saidOne:
			return l.unusable(l.marker)
		}
	}
	return nil
}

func (l launcher) unusable(evidence string) error {
	return fmt.Errorf("started by %s (%s=%.40q), but cannot talk to it: %s; to run alone, unset the launcher's variables",
		l.name, evidence, os.Getenv(evidence), l.advice)
}
