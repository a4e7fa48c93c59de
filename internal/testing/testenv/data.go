package testenv

import (
	"bytes"
	"math/rand/v2"
	"sync"
)

// Random returns new bytes that depend only on seed.
func Random(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16), byte(seed >> 24)}).Read(b)
	return b
}

// Periodic is a quicker Random. Its period is prime, so that a piece in the wrong place shows.
func Periodic(seed, size int) []byte {
	const period = 4093
	return bytes.Repeat(Random(seed, min(size, period)), size/period+1)[:size]
}

var noise = sync.OnceValue(func() []byte { return Random(0, 10<<20) })

// Noise returns up to 9 MiB that differ with seed. They are shared, and must not be changed.
func Noise(seed, size int) []byte { return noise()[seed*4099%(1<<20):][:size:size] }
