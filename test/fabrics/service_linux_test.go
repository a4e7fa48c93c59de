package fabrics_test

import (
	"testing"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/fabrics"
)

// A service has links of its own, beside the library that carries the job's messages.
func TestAServiceInAJob(t *testing.T) {
	onRows(t, fabrics.Built, func(t *testing.T, flags []string) {
		s := actors.NewStage(t)
		actors.ServeInAJob(s, s.Path(), "shm", append(flags, "--param=pml=cm")...)
	})
}
