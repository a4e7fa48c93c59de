package pmi

import (
	"fmt"
	"syscall"
)

// Environ returns the variables that give a rank its socket, and its position in its job and on its host. The last two
// have Hydra's names, which scripts know.
func Environ(fd, rank, size, localRank, localSize int) []string {
	return []string{
		fmt.Sprint(EnvFD, "=", fd), fmt.Sprint(EnvRank, "=", rank), fmt.Sprint(EnvSize, "=", size),
		fmt.Sprint("MPI_LOCALRANKID=", localRank), fmt.Sprint("MPI_LOCALNRANKS=", localSize),
	}
}

// Exited records that a rank's process has ended, and returns the fault that this is, if it is one.
func (s *Server) Exited(rank int, status syscall.WaitStatus) (fault Fault, failed bool) {
	unfinished := s.Leave(rank)
	fault = Fault{Rank: rank, Exit: true}
	switch {
	case status.Signaled():
		fault.Status, fault.What = 128+int(status.Signal()), "was killed by "+SignalName(status.Signal())
	case status.ExitStatus() != 0:
		fault.Status, fault.What = status.ExitStatus(), fmt.Sprintf("exited with status %d", status.ExitStatus())
	case unfinished:
		fault.Status, fault.What = 1, "exited without calling Close"
	default:
		fault.What = "exited with status 0"
	}
	return fault, fault.Status != 0
}

// SignalName is how messages name a signal.
func SignalName(sig syscall.Signal) string { return fmt.Sprintf("signal %d (%v)", sig, sig) }
