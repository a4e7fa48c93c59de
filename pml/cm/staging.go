package cm

import "slices"

// Where a transport needs a bulk endpoint and has none, it gets only buffers of cm's own, which can be left to it.
type stagingBuffers struct{ spare [][]byte }

const (
	stagedPiece = 1 << 20 // the longest piece that is then asked for
	mostSpare   = 16
)

func (s *stagingBuffers) takeStaging(size int) []byte {
	var buf []byte
	if len(s.spare) > 0 {
		buf = pop(&s.spare)
	}
	return slices.Grow(buf[:0], size)[:size]
}

// returnStaging clears *buf, which the transport must have let go of. It may be nil.
func (s *stagingBuffers) returnStaging(buf *[]byte) {
	if *buf != nil && len(*buf) <= stagedPiece && len(s.spare) < mostSpare {
		s.spare = append(s.spare, *buf)
	}
	*buf = nil
}
