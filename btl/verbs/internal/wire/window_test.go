package wire

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func FuzzWindowKey(f *testing.F) {
	f.Add(WindowKey{1 << 40, 7}.Encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if key, err := ParseWindowKey(b); err == nil {
			assert.Equal(t, b, key.Encode())
		}
	})
}
