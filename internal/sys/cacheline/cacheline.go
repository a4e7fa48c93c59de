// Package cacheline has the stores, copies and hints that make memory which another core reads quick to write.
package cacheline

// Size is that of a line.
const Size = 64
