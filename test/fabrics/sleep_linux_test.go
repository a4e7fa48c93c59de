package fabrics_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// pause has rank 0 send after pauses, in which rank 1 goes to sleep.
func pause([]string) error {
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	for i, size := range []int{8, 8, 1 << 20, 1 << 20, 8} {
		message, buf := testenv.Periodic(i, size), make([]byte, size)
		if p.World().Rank() == 0 {
			time.Sleep(100 * time.Millisecond)
			err = p.World().Ssend(forever, 1, 0, message)
		} else if _, err = p.World().Recv(forever, 0, 0, buf); !bytes.Equal(buf, message) {
			err = errors.Join(err, fmt.Errorf("message %d is damaged", i))
		}
		if err != nil {
			return err
		}
	}
	return p.Close()
}

func TestAMessageAfterAPauseArrives(t *testing.T) {
	onRows(t, fabrics.Built, func(t *testing.T, flags []string) { harness.Run(t, 2, "pause", flags...).OK(t) })
}
