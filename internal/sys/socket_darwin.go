package sys

// HoldAddress does nothing, since macOS has no abstract addresses.
func HoldAddress(string) (release func(), inUse bool) { return func() {}, false }
