package tcp

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// These bytes must never change, or the services of two releases cannot talk to each other.
func TestServiceProtocolVersion1(t *testing.T) {
	assert.Equal(t, []byte{3, 2, 1, 0x20}, newPrefix(frameKind, 0, 0x10203).append(nil))
	assert.Equal(t, []byte{0, 0, 0, 0x60}, goodbye)
	assert.EqualValues(t, 'A', ready)
	assert.Equal(t, 66048, maxFrame)
}
