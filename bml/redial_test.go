package bml

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/bml/internal/mend"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/secure"
)

var errReset = errors.New("reset")

// dialFor makes attempts that all end with err, until there is a verdict or the time is up. It returns when the last began.
func dialFor(a *attempts, limit time.Duration, outage mend.Outage, err error) (last time.Duration, verdict error) {
	for began := time.Now(); time.Since(began) < limit; {
		pause, verdict := a.next(outage)
		if verdict != nil {
			return last, verdict
		}
		time.Sleep(pause)
		last = time.Since(began)
		a.begin()
		a.end(err)
	}
	return last, nil
}

func TestOnlyEvidenceEndsAnOutageBeforeTheTimeout(t *testing.T) {
	const timeout = 10 * time.Second
	for name, c := range map[string]struct {
		cause, err error
		says       string
		atOnce     bool
	}{
		"a refusal that is evidence":  {errReset, btl.ErrGone, "reset, and then nothing listens there", true},
		"one that may be a firewall":  {errReset, oob.Mark(btl.ErrGone, btl.ErrPassing), "no new connection was made in 10s", false},
		"each connection stalls":      {mend.ErrStalled, nil, "check the MTU", false},
		"each connection breaks anew": {errReset, nil, "has carried anything", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				last, verdict := dialFor(&attempts{timeout: timeout}, time.Hour, mend.Outage{Number: 1, Cause: c.cause}, c.err)
				require.ErrorContains(t, verdict, c.says)
				assert.Equal(t, !c.atOnce, errors.Is(verdict, os.ErrDeadlineExceeded))
				if c.atOnce {
					assert.Zero(t, last)
				} else {
					assert.Greater(t, last, timeout)
					assert.Less(t, last, timeout*11/10)
				}
			})
		})
	}
}

func TestEachOutageHasATimeoutOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &attempts{timeout: 10 * time.Second}
		for number := 1; number <= 3; number++ {
			_, verdict := dialFor(a, a.timeout*9/10, mend.Outage{Number: number, Cause: errReset}, btl.ErrPassing)
			require.NoError(t, verdict)
		}
	})
}

func FuzzParseGreeting(f *testing.F) {
	f.Add(greeting{policy: secure.On, layer: []byte("pml=ob1")}.encode())
	f.Fuzz(func(t *testing.T, record []byte) {
		if g, err := parseGreeting(record); err == nil {
			require.Equal(t, record, g.encode())
			require.LessOrEqual(t, g.policy, secure.On)
		}
	})
}
