//go:build !linux

package trace

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLinuxIsNeeded(t *testing.T) {
	_, err := ForJob()
	assert.ErrorContains(t, err, "needs Linux")
}
