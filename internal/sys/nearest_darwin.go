package sys

// allowedCPUs returns nil, since macOS binds no thread to a processor.
func allowedCPUs() []int { return nil }
