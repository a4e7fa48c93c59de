package plan

import "time"

// Costs are what registering and copying take on one device, as measured while it runs.
type Costs struct {
	fixed, perByte float64 // nanoseconds, of a registration
	perCopiedByte  float64
}

// NewCosts starts from the times of a short registration, of a longer one of size bytes, and of copying as many.
func NewCosts(short, long, copying time.Duration, size int) Costs {
	return Costs{float64(short), float64(max(long-short, 0)) / float64(size), float64(max(copying, 1)) / float64(size)}
}

func (c *Costs) registering(size int) float64 { return c.fixed + c.perByte*float64(size) }
func (c *Costs) copying(size int) float64     { return c.perCopiedByte * float64(size) }

// correction is the factor that moves an estimate towards a sample. A slow one counts for little, since it may have been interrupted.
func correction(estimate float64, sample time.Duration) float64 {
	ratio := float64(sample) / max(estimate, 1)
	if ratio < 1 {
		return (1 + ratio) / 2
	}
	return 1 + (min(ratio, 2)-1)/4
}

// NoteRegistration takes a sample.
func (c *Costs) NoteRegistration(size int, took time.Duration) {
	factor := correction(c.registering(size), took)
	c.fixed, c.perByte = c.fixed*factor, c.perByte*factor
}

// NoteCopy takes a sample.
func (c *Costs) NoteCopy(size int, took time.Duration) {
	c.perCopiedByte *= correction(c.copying(size), took)
}

// PaysAtOnce reports whether registering is quicker for a single transfer. The two ends register one after the other, while their
// copies overlap.
func (c *Costs) PaysAtOnce(size int) bool { return 2*c.registering(size) <= c.copying(size) }

// HasPaid reports whether a buffer has been used before, and copying it at both ends has cost as much by now as registering it
// would. Waiting for that costs at most twice as much as knowing its future.
func (c *Costs) HasPaid(size, copied int) bool {
	return copied >= size && 2*c.copying(copied) >= c.registering(size)
}
