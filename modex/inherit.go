package modex

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys"
)

// inherited is the launcher's socket, or nil. It is marked close-on-exec as the program starts, so that no child
// inherits it, even one started before Detect. Wrappers such as shells do not link this package, and so still pass it
// on.
var inherited = claimSocket()

type launcherSocket struct{ fd int }

func claimSocket() *launcherSocket {
	fd, err := strconv.ParseUint(os.Getenv(pmi.EnvFD), 10, 31)
	if err != nil {
		return nil
	}
	// A descriptor that closes on exec was opened by this process, and has the number by chance.
	if !sys.SurvivesExec(int(fd)) || !sys.IsStreamSocket(int(fd)) {
		return nil
	}
	sys.CloseOnExec(int(fd))
	return &launcherSocket{fd: int(fd)}
}

func (s *launcherSocket) join(ctx context.Context) (Modex, error) {
	rankText, sizeText := os.Getenv(pmi.EnvRank), os.Getenv(pmi.EnvSize)
	rank, size, ok := pmi.ParsePlace(rankText, sizeText)
	if !ok {
		return nil, fmt.Errorf("the launcher's %s=%.40q and %s=%.40q name no rank of a job", pmi.EnvRank, rankText, pmi.EnvSize, sizeText)
	}
	if err := takeRank(); err != nil {
		return nil, err
	}
	// A child may be given some other socket under the same number. The claim tells it that there was one.
	claim := cmp.Or(os.Getenv(envClaim), strconv.Itoa(os.Getpid()))
	if err := cmp.Or(os.Unsetenv(pmi.EnvFD), os.Setenv(envClaim, claim)); err != nil {
		return nil, fmt.Errorf("taking the launcher's socket: %w", err)
	}
	sys.SetNonblock(s.fd)
	var m *pmiModex
	client, err := greet(ctx, os.NewFile(uintptr(s.fd), pmi.EnvFD), rank)
	if err == nil {
		m, err = newPMI(ctx, client, rank, size)
	}
	var extended Modex
	if err == nil {
		extended, err = m.extend()
		if err != nil {
			_ = m.Close() // err is the cause
		}
	}
	if err != nil {
		return nil, fmt.Errorf("joining the job through %s=%d: %w", pmi.EnvFD, s.fd, err)
	}
	return extended, nil
}

// greet speaks PMI-2 to Slurm, and PMI-1 to all other launchers. Another launcher may run inside a Slurm step and pass
// its PMI_JOBID on, so that launcher's own variables take precedence. Slurm also takes PMI-1.
func greet(ctx context.Context, socket *os.File, rank int) (pmi.Launcher, error) {
	if job := os.Getenv("PMI_JOBID"); job != "" && os.Getenv("MPI_LOCALNRANKS") == "" && os.Getenv("FLUX_JOB_ID") == "" {
		return pmi.Connect2(ctx, socket, job, rank)
	}
	return pmi.Connect(ctx, socket)
}
