package p2p_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

// A model is MPI's matching rules as two lists. It leaves open only what they do: which sender a
// wildcard prefers, and whether an ordinary send can still be withdrawn.
type model struct {
	*job
	random   *rand.Rand
	count    int
	messages []*modelSend // unmatched, oldest first
	receives []*modelRecv // likewise
}

type modelSend struct {
	volley.Status
	n, to   int
	sync    bool
	request volley.Request // zero once it is known to have completed
}

type modelRecv struct {
	at, source, tag int
	buf             []byte
	request         volley.Request
}

func (r *modelRecv) fits(s *modelSend) bool {
	return r.at == s.to && (r.source == s.Source || r.source == volley.AnySource) && (r.tag == s.Tag || r.tag == volley.AnyTag)
}

func take[T any](list *[]T, i int) T {
	item := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	return item
}

func (m *model) rank() int { return m.random.IntN(len(m.processes)) }

func (m *model) comm(rank int) *volley.Comm { return m.processes[rank].World() }

func (m *model) size() int { return m.random.IntN(1 << m.random.IntN(19)) }

func (m *model) send() {
	m.count++
	s := &modelSend{Status: volley.Status{Source: m.rank(), Tag: m.random.IntN(3), Len: m.size()}, n: m.count, to: m.rank()}
	c, buf := m.comm(s.Source), payload(s.n, s.Len)
	switch m.random.IntN(4) {
	case 0:
		s.sync, s.request = true, c.Issend(s.to, s.Tag, buf)
	case 1:
		if sent, err := c.TrySend(s.to, s.Tag, buf); !sent {
			require.True(m.t, err == nil || s.Len > m.setup.budget()/2, "%v", err)
			return
		}
	default:
		s.request = c.Isend(s.to, s.Tag, buf)
	}
	if i := slices.IndexFunc(m.receives, func(r *modelRecv) bool { return r.fits(s) }); i >= 0 {
		r := take(&m.receives, i)
		status, err := r.request.Wait(m.ctx)
		m.matched(s, r, status, err)
	} else {
		m.messages = append(m.messages, s)
	}
}

func (m *model) matched(s *modelSend, r *modelRecv, status volley.Status, err error) {
	if s.Len > len(r.buf) {
		require.ErrorIs(m.t, err, volley.ErrTruncated)
	} else {
		require.NoError(m.t, err)
	}
	require.NoError(m.t, verify(r.buf, status, s.Status, s.n))
	m.wait(s.request)
}

func (m *model) pattern() *modelRecv {
	r := &modelRecv{at: m.rank(), source: m.rank(), tag: m.random.IntN(3)}
	if m.random.IntN(3) == 0 {
		r.source = volley.AnySource
	}
	if m.random.IntN(3) == 0 {
		r.tag = volley.AnyTag
	}
	return r
}

// oldest returns the index of the first message from source that fits r.
func (m *model) oldest(r *modelRecv, source int) int {
	i := slices.IndexFunc(m.messages, func(s *modelSend) bool { return r.fits(s) && s.Source == source })
	require.GreaterOrEqual(m.t, i, 0, "rank %d found a message from rank %d that nobody sent", r.at, source)
	return i
}

func (m *model) receive(r *modelRecv) {
	r.buf = make([]byte, max(m.size(), m.size(), m.size()))
	r.request = m.comm(r.at).Irecv(r.source, r.tag, r.buf)
	if !slices.ContainsFunc(m.messages, r.fits) {
		m.receives = append(m.receives, r)
		return
	}
	status, err := r.request.Wait(m.ctx)
	require.NotErrorIs(m.t, err, volley.ErrPending)
	m.matched(take(&m.messages, m.oldest(r, status.Source)), r, status, err)
}

func (m *model) probe() {
	r := m.pattern()
	c := m.comm(r.at)
	if !slices.ContainsFunc(m.messages, r.fits) {
		status, found, err := c.Iprobe(r.source, r.tag)
		require.NoError(m.t, err)
		require.False(m.t, found, "%+v", status)
		return
	}
	if m.random.IntN(2) == 0 {
		status, err := c.Probe(m.ctx, r.source, r.tag)
		require.NoError(m.t, err)
		require.Equal(m.t, m.messages[m.oldest(r, status.Source)].Status, status)
		return
	}
	claimed, err := c.Mprobe(m.ctx, r.source, r.tag)
	require.NoError(m.t, err)
	r.buf = make([]byte, claimed.Len)
	status, err := claimed.Irecv(r.buf).Wait(m.ctx)
	m.matched(take(&m.messages, m.oldest(r, claimed.Source)), r, status, err)
}

func (m *model) cancelSend(i int) {
	s := m.messages[i]
	s.request.Cancel()
	_, err := s.request.Wait(m.ctx)
	s.request = volley.Request{}
	if s.sync || errors.Is(err, volley.ErrCanceled) {
		require.ErrorIs(m.t, err, volley.ErrCanceled)
		take(&m.messages, i)
	} else {
		require.NoError(m.t, err)
	}
}

func (m *model) cancelReceive(i int) {
	r := take(&m.receives, i)
	r.request.Cancel()
	m.fails(r.request, volley.ErrCanceled)
}

func (m *model) step(tide int) {
	switch choice := m.random.IntN(20); {
	case choice < 4+6*tide:
		m.send()
	case choice < 15:
		m.receive(m.pattern())
	case choice < 18:
		m.probe()
	case choice == 18 && len(m.messages) > 0:
		m.cancelSend(m.random.IntN(len(m.messages)))
	case len(m.receives) > 0:
		m.cancelReceive(m.random.IntN(len(m.receives)))
	}
}

func TestRandomTrafficAgreesWithAModel(t *testing.T) {
	inParallel(t, setups, func(t *testing.T, s setup) {
		ranks := 3
		if s.transport == "self" {
			ranks = 1
		}
		for seed := range uint64(2) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				m := &model{job: s.start(t, ranks), random: rand.New(rand.NewPCG(seed, 0))}
				for step := range max(scaled(2000), 200) {
					m.step(step / 100 % 2) // so that each list grows long in turn
				}
				for len(m.receives) > 0 {
					m.cancelReceive(0)
				}
				for len(m.messages) > 0 {
					m.receive(&modelRecv{at: m.messages[0].to, source: volley.AnySource, tag: volley.AnyTag})
				}
				for i := range ranks * ranks {
					nothingSent(m.ends(i/ranks, i%ranks))
				}
			})
		}
	})
}
