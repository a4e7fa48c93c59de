package chaos_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// The first four seeds have every hindrance and every blow.
var serviceRounds = flag.Uint64("chaos.services", testbed.Size[uint64](4, 120), "how many rounds TestServices runs")

// TestServices names each round by its seed, as TestChaos does.
func TestServices(t *testing.T) {
	t.Parallel()
	names, counts := strings.Split(*transports, ","), newTally(t)
	for seed := *firstSeed; seed < *firstSeed+*serviceRounds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := setup{transport: names[seed%uint64(len(names))], unlaunched: true}
			p := newServicePlan(seed, s.transport != "verbs") // an RDMA device belongs to one network namespace
			t.Logf("%s: %+v", s.transport, p)
			r := newServiceRound(t, s, p.Far, seed)
			for _, e := range p.Episodes {
				r.play(e)
				counts.add(s, "hindrance: "+string(e.Hindrance))
				counts.add(s, "blow: "+string(e.Blow))
				if e.Overstays {
					counts.add(s, "long stops")
				}
			}
			r.finish()
			counts.add(s, "rounds passed")
		})
	}
}

// A serviceRound is one server and its busy clients, which also subscribe to its topic. Those that are lost are replaced.
type serviceRound struct {
	setup
	t      *testing.T
	stage  *actors.Stage
	load   actors.Load
	places []actors.Place // a path and a port

	server  *actors.Actor
	clients [serviceClients]*actors.Actor

	random        *rand.Rand
	stream        *actors.Task // of the server's topic
	subscriptions [serviceClients][]*subscription
}

func newServiceRound(t *testing.T, s setup, far bool, seed uint64) *serviceRound {
	btl, port := s.transport, "10.77.0.254:7400"
	if far {
		s, btl = s.apart(t, farClient), strings.Replace(btl, "shm", "shm,tcp", 1)
		t.Cleanup(s.cluster.RequireIdle)
	} else {
		port = testenv.ReserveAddress(t)
	}
	if btl == "verbs" {
		rxe.Need(t)
		rxe.ExpectTraffic(t, 1)
	}
	r := &serviceRound{setup: s, t: t, load: actors.Load{Seed: seed, Callers: 3, Streams: 1, Impatient: true}}
	r.stage = actors.NewStage(t, "VOLLEY_BTL="+btl, "VOLLEY_FAILURE_TIMEOUT="+timeout.String())
	r.places = []actors.Place{r.stage.Path(), {Address: port}}
	r.random = rand.New(rand.NewPCG(seed, 5))
	r.startServer().OK()
	r.startStream()
	for i := range r.clients {
		r.startClient(i)
	}
	r.stage.AwaitTraffic(r.server, r.clients[:]...)
	return r
}

// startActor takes a client's number, or -1 for the server.
func (r *serviceRound) startActor(i int) *actors.Actor {
	return r.stage.StartBy(func(command ...string) []string { return r.on(i, command) })
}

func (r *serviceRound) startServer() (listening *actors.Task) {
	r.server, r.stream = r.startActor(-1).Offer(), nil
	r.server.ExpectStderr(actors.PassOverWarning + "*") // auditTopic checks who has missed anything

	if r.random.IntN(2) == 0 { // so that subscribers find a log that has gone round
		r.startStream()
	}
	return r.server.Succeed(r.places...)
}

func (r *serviceRound) transportOf(client int) string {
	if r.cluster != nil && client == farClient {
		return "tcp"
	}
	return r.transport
}

func (r *serviceRound) startClient(i int) {
	r.clients[i] = r.startActor(i)
	require.Equal(r.t, r.transportOf(i), r.clients[i].Dial(r.places[min(i, 1)]))
	r.clients[i].StartLoad(r.load)
	r.subscriptions[i] = nil
	r.subscribe(i, actors.Policies[i])
	r.subscribe(i, pick(r.random, actors.Policies...))
}

func (r *serviceRound) play(e episode) {
	r.churn()
	old, oldStream, far := r.server, r.stream, r.clients[farClient]
	var listening, shutdown *actors.Task
	var witness *actors.Call
	if e.Hindrance == longCut {
		witness = far.Hold(actors.Spec{})
	}
	if e.Blow == serverKilled || e.Blow == upgraded {
		listening = r.startServer() // now, so that the hindrance does not last for as long as this takes
	}

	relent := r.hinder(e, old)
	if e.Overstays {
		r.awaitLaps(old)
	}
	time.Sleep(e.Before)
	switch e.Blow {
	case serverKilled:
		old.Kill()
	case clientKilled:
		r.clients[e.Lost].Kill()
	case upgraded:
		shutdown = old.Shutdown(0)
	}
	time.Sleep(e.After)
	if witness != nil && e.Blow != serverKilled {
		witness.AwaitAbandoned()
	}
	if witness != nil && (e.Blow != clientKilled || e.Lost != farClient) {
		witness.Ends(actors.Interrupted)
	}
	relent()

	var final uint64
	if shutdown != nil {
		shutdown.OK()
		oldStream.OK()
		final = old.Topic().Count
		old.Exit()
	}
	if listening != nil {
		listening.OK()
		r.startStream()
	}
	if e.Blow == clientKilled {
		r.startClient(e.Lost)
	}
	r.audit(e)
	r.auditTopic(e, old, final)
}

// hinder begins an episode's hindrance, and returns what ends it.
func (r *serviceRound) hinder(e episode, server *actors.Actor) (relent func()) {
	nft := func(rules string) func() {
		r.cluster.Hosts[0].Shell("nft -f - <<END\n" + rules + "END")
		return func() { r.cluster.Hosts[0].Shell("nft flush ruleset") }
	}
	switch e.Hindrance {
	case serverPaused:
		server.Stop()
		if e.Blow != serverKilled {
			return server.Resume
		}
	case clientPaused:
		r.clients[e.Paused].Stop()
		if e.Blow != clientKilled || e.Lost != e.Paused {
			return r.clients[e.Paused].Resume
		}
	case briefCut, longCut:
		return nft(cutOff)
	case resetting:
		return nft(someResets)
	}
	return func() {}
}

// someResets is input for nft that has a host answer one packet in 30 with a reset. It leaves the opening of connections alone.
const someResets = `table ip box {
	chain in { type filter hook input priority 0; iifname eth0 tcp flags & (syn|rst) == 0 numgen random mod 30 == 0 reject with tcp reset; }
}
`

// audit waits for the service to recover. No more may have failed than was in flight, and that only for a reason.
func (r *serviceRound) audit(e episode) {
	r.stage.AwaitTraffic(r.server, r.clients[:]...)
	failures := r.stage.Audit()
	for i, client := range r.clients {
		var most actors.Failures
		calls, streams := e.mayBreak(i)
		if calls {
			most.Calls = r.load.Callers + 1 // and the witness of a long cut
		}
		if streams {
			most.Streams = r.load.Streams
		}
		require.LessOrEqual(r.t, failures[client].Calls, most.Calls, "interrupted calls of client %d, %v, in %+v", i, client, e)
		require.LessOrEqual(r.t, failures[client].Streams, most.Streams, "interrupted streams of client %d, %v, in %+v", i, client, e)
	}
}

// finish leaves it to the stage to check each process as it exits.
func (r *serviceRound) finish() {
	for i, client := range r.clients {
		client.StopLoad()
		client.AwaitClient(0, r.transportOf(i))
	}
	require.Empty(r.t, r.stage.Audit())
	r.finishTopic()
	r.stage.Await("the server has only its live clients, and they are idle", func() bool {
		stats, busy := r.server.Stats().Server, 0
		for _, client := range stats.Clients {
			busy += client.Calls + client.Streams
		}
		return len(stats.Clients) == serviceClients && busy == 0
	})
	r.server.Shutdown(0).OK()
	require.NoFileExists(r.t, strings.TrimPrefix(r.places[0].Address, "unix:"))
}
