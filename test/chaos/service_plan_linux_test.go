package chaos_test

import (
	"math/rand/v2"
	"time"
)

// A hindrance lasts for a while, and then ends.
type hindrance string

const (
	unhindered   hindrance = "nothing"
	serverPaused hindrance = "server stopped"
	clientPaused hindrance = "client stopped"
	briefCut     hindrance = "brief cut" // of the far client, for less than failure_timeout
	longCut      hindrance = "long cut"  // until both ends have given up
	resetting    hindrance = "resets"
)

// A blow strikes during a hindrance.
type blow string

const (
	noBlow       blow = "nothing"
	serverKilled blow = "server killed"
	clientKilled blow = "client killed"
	upgraded     blow = "upgrade"
)

// An episode is one step of a round. The service must recover before the next.
type episode struct {
	Hindrance     hindrance
	Blow          blow
	Paused, Lost  int // clients
	Before, After time.Duration
	Overstays     bool // the stopped client stays so until the topic has gone on without it
}

// serviceClients come by a path, by a port, and by a port from the far host if there is one.
const serviceClients, farClient = 3, 2

// A servicePlan is one round.
type servicePlan struct {
	Far      bool
	Episodes []episode
}

func newServicePlan(seed uint64, mayCut bool) servicePlan {
	random := rand.New(rand.NewPCG(seed, 3))
	p := servicePlan{Far: random.IntN(3) > 0 && mayCut}
	hindrances := []hindrance{unhindered, serverPaused, clientPaused}
	if p.Far {
		hindrances = append(hindrances, briefCut, longCut, resetting)
	}
	moment := func() time.Duration { return time.Duration(random.Int64N(int64(*timeout / 8 >> random.IntN(10)))) }
	for range 4 {
		e := episode{
			Hindrance: pick(random, hindrances...), Blow: pick(random, noBlow, serverKilled, clientKilled, upgraded, upgraded),
			Paused: random.IntN(serviceClients), Lost: random.IntN(serviceClients), Before: moment(), After: moment(),
		}
		if e.Hindrance == briefCut && e.Blow != upgraded {
			e.After = *timeout * 3 / 4
		}
		e.Overstays = e.Hindrance == clientPaused && e.Before%2 == 0
		p.Episodes = append(p.Episodes, e)
	}
	return p
}

func (e episode) cuts() bool {
	return e.Hindrance == briefCut || e.Hindrance == longCut || e.Hindrance == resetting
}

// isCutOff says whether a client may lose its connection. A server in Shutdown no longer listens, so one to it is not mended.
func (e episode) isCutOff(client int) bool {
	return client == farClient && (e.Hindrance == longCut || e.cuts() && e.Blow == upgraded)
}

// mayBreak says whether a client's calls, and its streams, may be interrupted.
func (e episode) mayBreak(client int) (calls, streams bool) {
	calls = e.Blow == serverKilled || e.isCutOff(client)
	return calls, calls || e.Blow == upgraded
}

// mayMiss says whether a client's Reliable subscriptions may have a gap within one server's messages. A brief cut and the
// link's recovery can together take longer than failure_timeout.
func (e episode) mayMiss(client int) bool {
	return e.isCutOff(client) || e.Hindrance == briefCut && client == farClient || e.Overstays && client == e.Paused
}
