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

// A joinMethod is a way to join a job that environment variables alone describe.
type joinMethod struct {
	name   string
	rankID func() string // identifies the rank that the variables describe; empty if they are absent
	join   func(ctx context.Context) (Modex, error)
}

var portMethod = joinMethod{"a PMI launcher (" + envPort + ")", portRankID, joinByPort}

// A launcher comes first, because it may itself have been started with a rendezvous's variables.
var joinMethods = []joinMethod{
	portMethod,
	{"a PMIx launcher (PMIX_NAMESPACE)", pmixRankID, joinByPMIx},
	{"a rendezvous (VOLLEY_RENDEZVOUS)", rendezvous.RankID, joinByRendezvous},
}

func findJoinMethod() (joinMethod, bool) {
	for _, j := range joinMethods {
		if j.rankID() != "" {
			return j, true
		}
	}
	return joinMethod{}, false
}

// Children inherit a join method's variables. So the first process to see them sets this variable to its pid and the
// rank that it claims. A job started from inside a rank has other rank ids, and is not affected.
var envClaim = param.Reserve("rank_owner")

// The claim is made as the program starts, since a child may be started before Detect.
func init() {
	if j, found := findJoinMethod(); found {
		_ = j.claim() // Detect asks again
	}
}

func (j joinMethod) claim() error {
	self := strconv.Itoa(os.Getpid())
	if owner, rankID, _ := strings.Cut(os.Getenv(envClaim), " "); rankID == j.rankID() && owner != self {
		return fmt.Errorf("it belongs to the rank that started this program (process %.20s); to run alone, unset the job's variables", owner)
	}
	return os.Setenv(envClaim, self+" "+j.rankID())
}

func (j joinMethod) enter(ctx context.Context) (m Modex, err error) {
	err = j.claim()
	if err == nil {
		m, err = j.join(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("joining a job through %s: %w", j.name, err)
	}
	return m, nil
}

var rankTaken atomic.Bool

// takeRank fails if it has been called before. Call it after the checks that need no launcher, and before the first
// message to the launcher.
func takeRank() error {
	if rankTaken.Swap(true) {
		return errors.New("this process has already joined its job, and a rank can be taken only once")
	}
	return nil
}
