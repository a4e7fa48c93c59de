package fabrics

import (
	"context"

	"github.com/volley/volley/modex"
)

// An Accuser is a launcher that declares ranks failed when it is told to, and leaves them alive.
type Accuser struct {
	modex.Modex
	Failed chan int
}

// AwaitFailures implements modex.Failures.
func (a Accuser) AwaitFailures(ctx context.Context) ([]int, error) {
	select {
	case rank := <-a.Failed:
		return []int{rank}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
