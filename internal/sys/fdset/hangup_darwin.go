package fdset

// A HangUpLog records nothing on macOS.
type HangUpLog struct{}

// NewHangUpLog returns an empty log.
func NewHangUpLog() (*HangUpLog, error) { return &HangUpLog{}, nil }

// Watch does nothing.
func (*HangUpLog) Watch(_, _ int) error { return nil }

// Take returns nothing.
func (*HangUpLog) Take() []int { return nil }
