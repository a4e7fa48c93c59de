package oob

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPersistOutlastsEveryFaultWithinItsTimeout(t *testing.T) {
	const timeout = 10 * time.Second
	errOutage := errors.New("no route")
	for _, c := range []struct {
		fault, attempt time.Duration
		err            error
		passes         bool
		within         time.Duration
	}{
		{timeout - 1, 0, errOutage, true, timeout + longestPause},
		{timeout - 1, leastDialTime, errOutage, true, timeout + 2*leastDialTime + longestPause},
		{time.Hour, 0, errOutage, false, timeout + longestPause},
		{time.Hour, timeout, os.ErrDeadlineExceeded, false, timeout},
		{2 * timeout, 3 * timeout, errOutage, true, 7 * timeout}, // this process was stopped
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := Persist(t.Context(), timeout, func() error {
				defer time.Sleep(c.attempt)
				if time.Since(start) < c.fault {
					return c.err
				}
				return nil
			}, func(error) bool { return false })
			require.Equal(t, c.passes, err == nil, "%+v", c)
			require.LessOrEqual(t, time.Since(start), c.within, "%+v", c)
		})
	}
}
