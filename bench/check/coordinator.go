package check

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/plain"
)

const (
	// One bad host would hold up every round. So after patientFor hung pairs in a row, a rank's steps get a tenth of the
	// limit, and after as many very slow ones its pairs are abridged.
	patientFor       = 2
	leastForAllSizes = 20 // MB/s
	// secondOpinion is how long one end of a pair gets to finish once the other has failed.
	secondOpinion = 250 * time.Millisecond
	// roundAllowance is a generous guess at the time of a round.
	roundAllowance = 500 * time.Millisecond
)

type coordinator struct {
	Options
	router *router
	layout layout

	mu      sync.Mutex
	lost    map[int]error // the ranks that do not answer
	streaks []streak      // by rank
	tag     int
}

// A streak counts a rank's latest pairs that were alike.
type streak struct{ hung, verySlow int }

func newCoordinator(r *router, l layout, o Options, lost map[int]error) *coordinator {
	// The tags must differ from those of a coordinator before this one.
	return &coordinator{Options: o, router: r, layout: l, lost: lost, streaks: make([]streak, len(l.hostOf)), tag: rand.N(volley.MaxTag)}
}

func (c *coordinator) run(ctx context.Context) (*Report, error) {
	started, rounds := time.Now(), c.layout.rounds()
	report := newReport(c.layout, started)
	for rank, r := range c.callLive(ctx, prepare, c.limit()) {
		report.Hosts[c.layout.hostOf[rank]].Ports = r.Ports
	}
	if c.hasMajority() {
		fmt.Fprintf(c.Log, "# Checking %s on %s, in %s\n",
			count(len(c.layout.hostOf), "rank"), count(len(report.Hosts), "host"), count(len(rounds), "round"))
	}
	for _, round := range rounds {
		report.Pairs = append(report.Pairs, c.play(ctx, round, false)...)
	}
	report.markFallbacks(c.AvoidsRDMA)
	report.markSlow(float64(c.SlowPercent)/100, func(round [][2]int) []Pair { return c.play(ctx, round, true) })
	report.Interrupted = ctx.Err() != nil
	c.finish(ctx)
	report.Seconds = time.Since(started).Seconds()
	report.conclude(c.lost, c.layout.hostOf[c.router.world.Rank()])
	if report.Interrupted {
		return report, nil
	}
	if err := c.yield(ctx, len(rounds)); err != nil {
		return nil, err
	}
	return report, nil
}

// live returns the ranks that have not been given up. No call may be in progress.
func (c *coordinator) live() (ranks []int) {
	for rank := range c.layout.hostOf {
		if c.lost[rank] == nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// callLive returns the results by rank, and gives up the ranks that have none.
func (c *coordinator) callLive(ctx context.Context, v verb, limit time.Duration) map[int]result {
	ranks, results := c.live(), map[int]result{}
	answers := c.router.callAll(ctx, ranks, v, limit)
	for range ranks {
		if a := <-answers; a.err == nil {
			results[a.rank] = a.result
		} else if ctx.Err() == nil {
			c.lost[a.rank] = a.err
		}
	}
	return results
}

// play tests pairs that share no rank, all at once.
func (c *coordinator) play(ctx context.Context, round [][2]int, speedOnly bool) []Pair {
	pairs := make([]Pair, len(round))
	var tests sync.WaitGroup
	for i, ranks := range round {
		pairs[i].Verdict = Untested
		for side, rank := range ranks {
			pairs[i].Ends[side] = End{Rank: rank, Host: c.layout.hostOf[rank]}
		}
		if o, possible := c.orderFor(ranks, speedOnly); possible && ctx.Err() == nil {
			tests.Go(func() { c.test(ctx, &pairs[i], o) })
		}
	}
	tests.Wait()
	c.countStreaks(pairs)
	return pairs
}

func (c *coordinator) orderFor(ranks [2]int, speedOnly bool) (o order, possible bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tag = (c.tag + 1) % volley.MaxTag
	a, b := c.streaks[ranks[0]], c.streaks[ranks[1]]
	o = order{Tag: c.tag, Limit: c.limit(), SpeedOnly: speedOnly, Abridged: max(a.verySlow, b.verySlow) >= patientFor}
	if max(a.hung, b.hung) >= patientFor {
		o.Limit = max(o.Limit/10, time.Second)
	}
	return o, c.lost[ranks[0]] == nil && c.lost[ranks[1]] == nil
}

// test fills in p, unless ctx ends first.
func (c *coordinator) test(ctx context.Context, p *Pair, o order) {
	calls, cancel := context.WithCancel(ctx)
	defer cancel()
	ends, lost := p.Ends, [2]bool{}
	var sides sync.WaitGroup
	for side, end := range p.Ends {
		o := o
		o.Peer = p.Ends[1-side].Rank
		sides.Go(func() {
			r, err := c.router.call(calls, end.Rank, test, o, c.limit())
			switch {
			case err == nil:
				r.End.Rank, r.End.Host = end.Rank, end.Host
				ends[side] = r.End
			case calls.Err() == nil:
				lost[side] = true
				c.giveUp(end.Rank, err)
			}
			if err != nil || r.End.Fault != nil && r.End.Fault.Verdict != Wrong {
				go c.cutShort(calls, o.Peer, cancel)
			}
		})
	}
	sides.Wait()
	if ctx.Err() != nil {
		return
	}
	p.Ends, p.Verdict, p.Abridged = ends, OK, o.Abridged
	if _, fault := p.fault(); fault != nil {
		p.Verdict = fault.Verdict
	} else if lost[0] || lost[1] {
		p.Verdict = Untested
	}
}

// cutShort stops the wait for a rank whose partner has failed. A rank that does not answer is waited for, so that it is
// given up once and not waited for in every round.
func (c *coordinator) cutShort(calls context.Context, rank int, cancel func()) {
	if _, err := c.router.call(calls, rank, ping, order{}, c.limit()); err == nil {
		pause(calls, secondOpinion)
		cancel()
	}
}

func (c *coordinator) giveUp(rank int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost[rank] = err
}

// countStreaks takes the pairs of a round. A pair is very slow only beside much faster ones, so a cluster that is slow
// throughout is checked in full.
func (c *coordinator) countStreaks(round []Pair) {
	var bandwidths []float64
	for _, p := range round {
		bandwidths = append(bandwidths, p.speed().bandwidth)
	}
	verySlow := min(leastForAllSizes, median(bandwidths)/5)
	for _, p := range round {
		for _, end := range p.Ends {
			var next streak
			switch last := c.streaks[end.Rank]; {
			case p.Verdict == Hung:
				next.hung = last.hung + 1
			case p.Verdict == OK && p.speed().bandwidth < verySlow:
				next.verySlow = last.verySlow + 1
			}
			c.streaks[end.Rank] = next
		}
	}
}

// finish finds out who is still alive, and lets them go. Relays go last.
func (c *coordinator) finish(ctx context.Context) {
	c.callLive(ctx, ping, c.limit())
	limit := c.limit()
	if ctx.Err() != nil {
		ctx, limit = context.WithoutCancel(ctx), lastCallLimit
		c.callLive(ctx, ping, limit)
	}
	ranks, relays := c.live(), map[int]bool{}
	for _, rank := range ranks {
		relays[c.router.relayOf(rank)] = true
	}
	for _, last := range []bool{false, true} {
		wave := slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return relays[rank] != last })
		answers := c.router.callAll(ctx, wave, dismiss, limit)
		for range wave {
			<-answers // a rank that misses this leaves when it finds the coordinator closed
		}
	}
}

// lostHosts counts the hosts of which no rank answers.
func (c *coordinator) lostHosts() (n int) {
	for _, ranks := range c.layout.ranks {
		if !slices.ContainsFunc(ranks, func(rank int) bool { return c.lost[rank] == nil }) {
			n++
		}
	}
	return n
}

func (c *coordinator) hasMajority() bool { return 2*c.lostHosts() < len(c.layout.names) }

// yield is for a coordinator that is cut off from half of the hosts or more. Those may have one of their own, whose report
// says more and who then ends the job. So the larger side goes first, and of equal ones that with rank 0.
func (c *coordinator) yield(ctx context.Context, rounds int) error {
	var wait time.Duration
	if 2*c.lostHosts() > len(c.layout.names) {
		wait += c.limit() + time.Duration(rounds)*roundAllowance
	}
	self := c.router.world.Rank()
	if self != 0 && !c.hasMajority() {
		wait += c.limit()
	}
	if wait == 0 {
		return nil
	}
	if self == 0 {
		first := slices.Min(slices.Collect(maps.Keys(c.lost)))
		fmt.Fprintf(c.Log, "# Rank 0 cannot reach %d of the %d hosts, and waits %v for them to report: %s\n",
			c.lostHosts(), len(c.layout.names), wait, plain.Text(c.lost[first].Error()))
	}
	pause(ctx, wait)
	return ctx.Err()
}
