package modex

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/modex/internal/rendezvous"
)

// A door is a way into a job that is described by variables alone.
type door struct {
	name  string
	place func() string // stands for the rank that the variables describe; empty if they are absent
	join  func(ctx context.Context) (Modex, error)
}

var portDoor = door{"a PMI launcher (" + envPort + ")", portPlace, joinByPort}

// A launcher comes first, because it may itself have been started with a rendezvous's variables.
var doors = []door{
	portDoor,
	{"a PMIx launcher (PMIX_NAMESPACE)", pmixPlace, joinByPMIx},
	{"a rendezvous (VOLLEY_RENDEZVOUS)", rendezvous.Place, joinByRendezvous},
}

func findDoor() (door, bool) {
	for _, d := range doors {
		if d.place() != "" {
			return d, true
		}
	}
	return door{}, false
}

// Children inherit a door's variables, so the first process to see them adds this one: its id, and
// the place that it claims. A job started from inside a rank has other places, and is not affected.
var envClaim = param.Reserve("rank_owner")

// The claim is made as the program starts, since a child may be started before Detect.
func init() {
	if d, found := findDoor(); found {
		_ = d.claim() // Detect asks again
	}
}

func (d door) claim() error {
	self := strconv.Itoa(os.Getpid())
	if owner, place, _ := strings.Cut(os.Getenv(envClaim), " "); place == d.place() && owner != self {
		return fmt.Errorf("it belongs to the rank that started this program (process %.20s); to run alone, unset the job's variables", owner)
	}
	return os.Setenv(envClaim, self+" "+d.place())
}

func (d door) enter(ctx context.Context) (m Modex, err error) {
	if err = d.claim(); err == nil {
		m, err = d.join(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("joining a job through %s: %w", d.name, err)
	}
	return m, nil
}

var rankTaken atomic.Bool

// takeRank comes after the checks that need no launcher, and before the first word to it.
func takeRank() error {
	if rankTaken.Swap(true) {
		return errors.New("this process has already joined its job, and a rank can be taken only once")
	}
	return nil
}
