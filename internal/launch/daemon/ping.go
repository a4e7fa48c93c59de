package daemon

import (
	"sync"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
)

// As between ranks, a failure timeout has ten ticks, and a rank has failed after 1.3 timeouts without an answer.
const ticksPerTimeout, fatalTicks = 10, 13

// A pinger finds stopped ranks in a job with FT. Ranks watch each other, but not once they are in Close, so one that
// stops near the end may have no watcher left. It is safe for concurrent use.
type pinger struct {
	timeout time.Duration

	mu    sync.Mutex
	ranks map[int]*pingedRank // those that have said that they answer, and have not left
}

type pingedRank struct {
	timeout    time.Duration
	unanswered bool
	silence    time.Duration // in whole ticks, so that a pause of the daemon does not count
}

func newPinger(timeout time.Duration) *pinger {
	return &pinger{timeout: timeout, ranks: map[int]*pingedRank{}}
}

func (p *pinger) interval() time.Duration { return max(p.timeout/ticksPerTimeout, time.Millisecond) }

// answered takes the words of a VerbAlive. A rank may ask for a longer timeout than the job's.
func (p *pinger) answered(rank int, words []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.ranks[rank]
	if r == nil {
		r = &pingedRank{timeout: p.timeout}
		p.ranks[rank] = r
	}
	r.unanswered, r.silence = false, 0
	for _, word := range words {
		own, _ := time.ParseDuration(word) // 0 if it is none
		r.timeout = max(r.timeout, own)
	}
}

func (p *pinger) forget(rank int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.ranks, rank)
}

// tick returns the watched ranks that are due a ping, and those that have now been silent for too long.
func (p *pinger) tick(watched func(rank int) bool) (due []int, failed []control.Unresponsive) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for number, r := range p.ranks {
		switch {
		case !watched(number):
			r.silence = 0
		case !r.unanswered:
			r.unanswered, due = true, append(due, number)
		default:
			r.silence += p.interval()
			if r.silence >= r.timeout/ticksPerTimeout*fatalTicks {
				failed = append(failed, control.Unresponsive{Rank: number, Silence: r.silence, Timeout: r.timeout})
				delete(p.ranks, number)
			}
		}
	}
	return due, failed
}

// ping is one tick of the daemon's pinger.
func (d *daemon) ping() {
	due, failed := d.uplink.pinger.tick(func(rank int) bool { return !d.stopped && (d.pingAll || d.faults.isLeaving(rank)) })
	for _, rank := range due {
		d.server.Post(rank, pmi.Note{Verb: pmi.VerbPing})
	}
	for _, report := range failed {
		d.launcher.Send(report)
	}
}
