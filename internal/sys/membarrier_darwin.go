package sys

// CanFenceThreads reports whether FenceThreads works.
func CanFenceThreads() bool { return false }

// FenceThreads does not.
func FenceThreads() {}
