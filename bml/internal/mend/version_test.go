package mend

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// These bytes must never change, or the services of two releases cannot talk to each other.
func TestServiceProtocolVersion1(t *testing.T) {
	assert.Equal(t, []byte{1, 5, 4, 3, 2, 1, 7, 6, 0, 0}, appendLength(appendHeader(nil, data, count{0x01020304, 5}), 0x607))
	assert.Equal(t, []kind{1, 2, 3, 4, 5}, []kind{data, resume, fin, finAck, abort})
}
