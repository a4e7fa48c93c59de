package volleygrpc

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALargeBufferIsKeptOnlyWhileItIsNeeded(t *testing.T) {
	const size = 1 << 20
	b := buffer{bytes: make([]byte, 0, size)}
	use := func(length, times int) int {
		for range times {
			b.bytes = b.bytes[:length]
			b.reset()
		}
		return cap(b.bytes)
	}
	assert.Equal(t, size, use(1, mostUnderused))
	assert.Equal(t, size, use(size/2, 1))
	assert.Equal(t, size, use(1, mostUnderused))
	assert.Zero(t, use(1, 1))
}
