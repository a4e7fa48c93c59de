package hosts_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service"
)

// A remoteTopic is a remoteService whose client follows the server's topic.
type remoteTopic struct {
	remoteService
	followers map[service.Policy]*actors.Subscription
}

var (
	// fewMessages take a third of the log, and manyMessages go round it several times.
	fewMessages  = actors.Burst{Messages: 80, Length: 1000}
	manyMessages = actors.Burst{Messages: 4 * actors.Lap}
)

func (s cluster) startTopic(failureTimeout string, policies ...service.Policy) *remoteTopic {
	testenv.Command(s.t, "nft")
	r := &remoteTopic{remoteService{cluster: s}, map[service.Policy]*actors.Subscription{}}
	r.stage = actors.NewStage(s.t, "VOLLEY_FAILURE_TIMEOUT="+failureTimeout)
	r.server = r.stage.StartBy(s.Hosts[0].Command).Offer().Serve(servicePort)
	r.dial()
	for _, policy := range policies {
		r.follow(policy)
	}
	r.server.Publish(fewMessages).OK()
	r.catchUp()
	return r
}

func (r *remoteTopic) follow(policy service.Policy) {
	r.followers[policy] = r.client.Subscribe(r.server, policy).Follow()
}

// catchUp returns once the followers have the last message, and the server knows that.
func (r *remoteTopic) catchUp() map[service.Policy]actors.Tally {
	r.t.Helper()
	count, tallies := r.server.Topic().Count, map[service.Policy]actors.Tally{}
	var want []service.Subscriber
	for policy, f := range r.followers {
		tallies[policy] = f.Await(r.server, count)
		require.Equal(r.t, count, tallies[policy].Due, f)
		require.Len(r.t, f.Tallies(), 1, "%v has been told of a restart", f)
		want = append(want, service.Subscriber{Host: "10.77.0.2", Policy: policy})
	}
	r.stage.Await("no subscriber lags", func() bool {
		return !slices.ContainsFunc(r.server.Topic().List, func(s service.Subscriber) bool { return s.Lag > 0 })
	})
	require.ElementsMatch(r.t, want, r.server.Topic().List)
	return tallies
}

func (r *remoteTopic) requireNoGaps() {
	r.t.Helper()
	for policy, tally := range r.catchUp() {
		require.Zero(r.t, tally.Gaps, policy)
	}
}

func TestATopicOutlivesResets(t *testing.T) {
	r := newCluster(t, 2).startTopic("10s", actors.Policies...)
	stream := r.server.Publish(actors.Burst{Pauses: true})
	for i := range testbed.Size(4, 40) {
		reset(r.Hosts[i%2])
		enough := r.server.Topic().Count + actors.Lap
		for _, f := range r.followers {
			f.Await(r.server, enough)
		}
	}
	r.server.StopLoad()
	stream.OK()
	require.Zero(t, r.catchUp()[service.Reliable].Gaps)
	require.EqualValues(t, 1, r.client.Stats().Client.Connections)
}

func TestAShortOutageIsInvisibleToSubscribers(t *testing.T) {
	r := newCluster(t, 2).startTopic("10s", actors.Policies...)
	mend := cutOff(r.Hosts[0])
	r.server.Publish(fewMessages).OK()
	awaitDial(r.Hosts[0])
	mend()
	r.requireNoGaps()
	require.EqualValues(t, 1, r.client.Stats().Client.Connections)
}

func TestASubscriptionResumesAfterALongOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		burst actors.Burst
		gaps  int
	}{"where it was": {fewMessages, 0}, "after a gap": {manyMessages, 1}} {
		t.Run(name, func(t *testing.T) {
			r := newCluster(t, 2).startTopic("2s", actors.Policies...)
			r.server.ExpectStderr(actors.PassOverWarning + "?") // unless the connection ends first
			before := r.server.Usage()
			r.Hosts[1].Unplug()
			r.server.Publish(c.burst).OK()
			r.server.AwaitSubscribers(0)
			r.client.AwaitClient(0, "")
			r.Hosts[1].Plug()
			tallies := r.catchUp()
			for _, policy := range []service.Policy{service.Reliable, service.Lossy} {
				assert.Equal(t, c.gaps, tallies[policy].Gaps, policy)
				assert.EqualValues(t, c.gaps*(c.burst.Messages-1), tallies[policy].Missed, policy)
			}
			require.EqualValues(t, 2, r.client.Stats().Client.Connections)

			r.server.Publish(manyMessages).OK()
			require.Equal(t, c.gaps, r.catchUp()[service.Reliable].Gaps, "it paces the publisher again")
			r.server.AwaitUsage(before)
		})
	}
}

func TestACutNetworkHoldsBackOnlyForReliable(t *testing.T) {
	r := newCluster(t, 2).startTopic("1h", service.Lossy, service.Latest)
	r.Hosts[1].Unplug()
	r.server.Publish(manyMessages).OK()
	r.Hosts[1].Plug()
	require.Positive(t, r.catchUp()[service.Lossy].Missed)

	r.follow(service.Reliable)
	r.Hosts[1].Unplug()
	burst := r.server.Publish(manyMessages)
	r.server.AwaitHeldBack()
	require.False(t, burst.Done())
	r.Hosts[1].Plug()
	burst.OK()
	require.Zero(t, r.catchUp()[service.Reliable].Gaps)
}

func TestASlowNetworkHoldsBackOnlyForReliable(t *testing.T) {
	r := newCluster(t, 2).startTopic("2s", service.Lossy, service.Latest)
	r.Hosts[0].Shell("tc qdisc add dev eth0 root tbf rate 8mbit burst 16k latency 100ms")
	r.server.Publish(actors.Burst{Messages: 200 * actors.Lap}).OK() // which would take the network two minutes
	require.Positive(t, r.catchUp()[service.Lossy].Missed)

	// This takes longer than failure_timeout, but a subscriber that reads is not passed over.
	r.follow(service.Reliable)
	burst := r.server.Publish(actors.Burst{Messages: 3 * actors.Lap})
	r.server.AwaitHeldBack()
	burst.OK()
	require.Zero(t, r.catchUp()[service.Reliable].Gaps)
}
