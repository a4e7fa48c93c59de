package service_test

import (
	"testing"

	"github.com/volley/volley/internal/testing/actors"
)

func TestInAJob(t *testing.T) {
	onRoutes(t, func(_ *testing.T, s *scene) { actors.ServeInAJob(s.Stage, s.place, s.transport) })
}

func TestInAJobWithFT(t *testing.T) {
	onRoutes(t, func(_ *testing.T, s *scene) { actors.ServeInAJob(s.Stage, s.place, s.transport, "--ft") })
}
