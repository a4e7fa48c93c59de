package self_test

import (
	"testing"

	"github.com/volley/volley/btl/internal/conformance"
	"github.com/volley/volley/btl/self"
)

func TestConformance(t *testing.T) { conformance.RunLoopback(t, self.New) }
