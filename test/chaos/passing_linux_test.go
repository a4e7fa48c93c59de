package chaos_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

var passingRounds = flag.Uint64("chaos.passing", testbed.Size[uint64](8, 120), "how many rounds TestPassingFaults runs")

// The kinds of fault that only pass.
const (
	outage   kind = "outage"   // of the far host's network
	shortage kind = "shortage" // of descriptors
	resets   kind = "resets"   // of the far host's connections
)

// The phases that only a passing fault strikes in.
const (
	inInit    phase = "init"    // once the transports are open: the fence, and with ft first contact
	inContact phase = "contact" // just before the first message
	inWindow  phase = "window"
	inClose   phase = "close"
)

// An outage is a command that starts it, and one that ends it.
var outages = [][2]string{
	{"nft -f - <<END\n" + cutOff + "END", "nft delete table inet cut"},
	{"nft 'table ip t { chain c { type filter hook input priority 0; iifname eth0 drop; }; }'", "nft delete table ip t"},
	{"nft 'table ip t { chain c { type filter hook input priority 0; iifname eth0 tcp flags == syn reject; }; }'", "nft delete table ip t"},
	{"ip route add unreachable 10.77.0.254", "ip route del unreachable 10.77.0.254"},
	{"ip link set eth0 down", "ip link set eth0 up"},
}

// A passingPlan has one fault, of up to nine tenths of failure_timeout.
type passingPlan struct {
	plan
	Length  time.Duration
	Variant int // which outage or reset, or how many descriptors are left
}

func newPassingPlan(seed uint64) passingPlan {
	random := rand.New(rand.NewPCG(seed, 1))
	p := passingPlan{plan: plan{Seed: seed, Ranks: 4, Far: pick(random, []int{0, 1}, []int{2, 3}, []int{3})}, Variant: random.IntN(len(outages))}
	longest := *timeout * 9 / 10
	p.Length = pick(random, longest, time.Duration(random.Int64N(int64(longest))), time.Duration(random.Int64N(int64(longest/10))))
	f := fault{
		Kind: pick(random, outage, outage, pause, shortage), Rank: random.IntN(p.Ranks), Step: random.IntN(lastFirstStep + 1),
		Phase: pick(random, inInit, inContact, inTransfer, inCollective, inWindow, inAgree, inClose),
		Delay: time.Duration(random.Int64N(int64(time.Microsecond << random.IntN(13)))),
	}
	if f.Kind == outage {
		f.Rank = p.Far[0]
	}
	if f.Phase == inInit || f.Phase == inContact {
		f.Step = 0
	}
	p.Faults = []fault{f}
	return p
}

// TestPassingFaults names each round by its seed. Ranks run on two hosts, through sshd or without a launcher, with ft and without.
func TestPassingFaults(t *testing.T) {
	t.Parallel()
	endureRounds(t, *passingRounds, newPassingPlan)
}

func endureRounds(t *testing.T, rounds uint64, newPlan func(seed uint64) passingPlan) {
	setups, counts := everySetup(), newTally(t)
	for seed := *firstSeed; seed < *firstSeed+rounds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			p, s := newPlan(seed), setups[seed/2%uint64(len(setups))]
			s.withoutFT = seed%2 == 0
			s = s.apart(t, p.Far...)
			text, err := json.Marshal(p)
			require.NoError(t, err)
			t.Logf("%v: %s", s, text)
			j := s.start(t, p.Ranks, harness.Program("endure", string(text)), "VOLLEY_BTL=^"+map[string]string{"shm": "verbs", "tcp": "verbs,shm"}[s.transport],
				"VOLLEY_ENCRYPT="+[]string{"auto", "auto", "off"}[seed%3])
			defer j.logOnFailure()
			j.requireDone(0, 1, 2, 3)
			for _, process := range j.processes {
				for line := range strings.Lines(process.Wait().Stderr) {
					require.Contains(t, line, "a peer cannot connect, since this process is out of descriptors")
				}
			}
			require.Contains(t, j.said(p.Faults[0].Rank), "struck")
			counts.add(s, fmt.Sprint(p.Faults[0].Kind, " in ", p.Faults[0].Phase))
			counts.add(s, "rounds passed")
			if p.Faults[0].Kind == resets {
				counts.add(s, fmt.Sprint("rounds with a reset: ", countResets(s) > 0))
			}
		})
	}
}

// endure checks messages and collectives until its fault has passed. Nothing may fail.
func endure(args []string) (err error) {
	var p passingPlan
	if err := json.Unmarshal([]byte(args[0]), &p); err != nil {
		return err
	}
	me, _ := strconv.Atoi(cmp.Or(os.Getenv("VOLLEY_RANK"), os.Getenv("PMI_RANK")))
	r := &rank{me: me, Assertions: require.New(reporter(me))}
	w, over := &worker{rank: r, plan: p.plan}, make(chan struct{})
	if f := p.Faults[0]; f.Rank == me {
		strike := r.passingFault(p)
		w.fault, w.arm = f, sync.OnceFunc(func() {
			time.AfterFunc(f.Delay, func() {
				strike()
				r.say("struck")
				close(over)
			})
		})
	} else {
		close(over)
	}
	r.Process, err = volley.Init(forever, volley.WithBTL(func() btl.Transport { return tripwire{trip: func() { w.enter(inInit) }} }))
	r.NoError(err)
	r.world = r.World()
	r.OnFailure(func(name volley.Name) { r.Fail("a failure", "rank %d", name.Rank) })
	w.enter(inContact)
	window, err := r.world.NewWindow(forever, windowSize)
	r.NoError(err)
	for done := uint64(0); done == 0; w.step.Add(1) {
		random := rand.New(rand.NewPCG(w.Seed, uint64(w.step.Load())+1))
		r.NoError(w.transfer(r.world, random))
		r.NoError(w.collective(r.world, random))
		w.access(window, random)
		w.enter(inAgree)
		if w.step.Load() >= lastFirstStep {
			select {
			case <-over:
				done = 1
			case <-time.After(20 * time.Millisecond): // which keeps a long fault from using up the processors
				if w.fault.Phase == inClose {
					done = 1
				}
			}
		}
		done, err = r.world.Agree(forever, done)
		r.NoError(err)
	}
	r.NoError(window.Free(forever))
	w.leave()
	<-over
	r.say("done")
	return nil
}

const windowSize = 1 << 20

// access writes to the window of a rank that no other uses, reads that back, and counts the step there exactly once.
func (w *worker) access(window *volley.Window, random *rand.Rand) {
	const counter = 8
	target, size := (w.me+2)%w.Ranks, 1+random.IntN(pick(random, 64, windowSize-counter))
	out, in := message(w.step.Load(), w.me, size), make([]byte, size)
	w.enter(inWindow)
	_, err := window.Put(target, counter, out).Wait(forever)
	w.NoError(err)
	_, err = window.Get(target, counter, in).Wait(forever)
	w.NoError(err)
	w.True(bytes.Equal(out, in), "the window is damaged")
	steps, err := window.FetchAdd(forever, target, 0, 1)
	w.NoError(err)
	w.EqualValues(w.step.Load(), steps)
}

// leave has the even ranks send a last message to the rank before, and close at once. It must be all that is left for that one.
func (w *worker) leave() {
	const size = 1000
	w.enter(inClose)
	if w.me%2 == 0 {
		w.NoError(w.world.Send(forever, (w.me+3)%w.Ranks, 0, message(w.step.Load(), w.me, size)))
	} else {
		from, got := (w.me+1)%w.Ranks, make([]byte, size)
		_, err := w.world.Recv(forever, from, volley.AnyTag, got)
		w.NoError(err)
		w.check(w.world, from, size, got)
		_, err = w.world.Recv(forever, from, volley.AnyTag, got)
		w.ErrorIs(err, volley.ErrPeerClosed)
	}
	w.NoError(w.Close())
}

// passingFault returns a function that strikes, and returns when the fault has passed.
func (r *rank) passingFault(p passingPlan) (strike func()) {
	switch p.Faults[0].Kind {
	case outage:
		return r.standBy(fmt.Sprintf("%s\nsleep %f\n%s\n", outages[p.Variant][0], p.Length.Seconds(), outages[p.Variant][1]), "sh", "-e")
	case resets:
		return r.standBy(resetScript(p), "sh", "-e")
	case pause:
		return r.pauser(p.Length)
	}
	return func() {
		release, err := testenv.UseUpDescriptors(p.Variant)
		r.NoError(err)
		time.Sleep(p.Length)
		release()
	}
}

// A tripwire is a transport that only says when it is opened, which is after the built-in ones.
type tripwire struct {
	btl.Transport
	trip func()
}

func (tripwire) Info() btl.Info { return btl.Info{Name: "tripwire"} }

func (w tripwire) Open(btl.Host) ([]byte, error) {
	w.trip()
	return nil, btl.ErrInapplicable
}
