package wire

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func FuzzKey(f *testing.F) {
	f.Add(Key{1, 7, 1 << 40, 9}.Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if key, ok := ParseKey(b); ok {
			assert.Equal(t, b, key.Append(nil))
		}
	})
}
