//go:build !pmix

package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPMIxNeedsItsTag(t *testing.T) {
	for name, l := range pmixLaunchers {
		t.Run(name, func(t *testing.T) {
			result := l.run(t, jobSize, "ring")
			assert.NotZero(t, result.Status)
			assert.NotContains(t, result.Stdout, "heard")
			assert.Contains(t, result.Stderr, "`-tags pmix`")
		})
	}
}
