package rendezvous

import (
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/pmi"
)

// ask calls a rank, and returns the verb with which the server says that it has left, if it does.
func (j *job) ask(m *Member, rank int) (verb string) {
	notes := make(chan pmi.Note, 16)
	m.Listen(func(n pmi.Note) { notes <- n })
	m.Post(pmi.Note{Verb: pmi.VerbCall, Words: []string{strconv.Itoa(rank), ""}})
	j.reads(m, 0) // the answers to the call come before this one
	m.Listen(func(pmi.Note) {})
	for len(notes) > 0 {
		if n := <-notes; n.Verb != pmi.VerbTaken {
			verb = n.Verb
		}
	}
	return verb
}

func TestHowRanksLeftSurvivesHandovers(t *testing.T) {
	j := newJob(t, 7)
	members := j.form()
	require.NoError(t, members[2].Close())
	died, _ := members[3].link()
	died.conn.Close()
	reset, _ := members[4].link()
	require.NoError(t, reset.conn.(*net.TCPConn).SetLinger(0))
	reset.conn.Close()
	for rank := 2; rank <= 4; rank++ {
		<-members[0].server.client(rank).ended
	}
	want := map[int]string{2: pmi.VerbClosed, 3: pmi.VerbFailed, 4: ""}
	for _, server := range []int{0, 6, 5} {
		require.NoError(t, members[server].Close())
		want[server] = pmi.VerbClosed
		for rank, verb := range want {
			require.Eventually(t, func() bool { return j.ask(members[1], rank) == verb }, time.Minute, time.Millisecond, "rank %d", rank)
		}
	}
}

func TestRankThatClosesWithTheServerIsKnownToTheSuccessor(t *testing.T) {
	for range 10 {
		j := newJob(t, 3)
		members := j.form()
		members[0].PeerGone(2)
		closed := make(chan error)
		go func() { closed <- members[0].Close() }()
		require.NoError(t, members[2].Close())
		require.NoError(t, <-closed)
		require.Eventually(t, func() bool { return j.ask(members[1], 2) == pmi.VerbClosed }, time.Minute, time.Millisecond)
	}
}

func TestResetThatAWriteSawIsNoHangUp(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	theirs, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	ours, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, theirs.(*net.TCPConn).SetLinger(0))
	theirs.Close()
	l := newLink(ours, inClear{ours})
	for l.writeErr == nil {
		l.send(message{Kind: answer})
	}
	_, err = l.receive()
	assert.Equal(t, cut, l.ending(err))
}

func TestRankThatDoesNotReadDelaysNobodyAndKeepsItsLink(t *testing.T) {
	j := newJob(t, 3)
	first, stopped, last := j.join(0), j.join(1), j.join(2)
	stopped.KeepCopy()
	reading, resume := make(chan struct{}), make(chan struct{})
	stopped.Listen(func(n pmi.Note) {
		if n.Verb == pmi.VerbFailed {
			close(reading)
			<-resume
		}
	})
	toStopped := first.server.client(1)
	require.NoError(t, toStopped.conn.(*net.TCPConn).SetWriteBuffer(4096))
	toStopped.send(noteMessage(pmi.Note{Verb: pmi.VerbFailed}))
	<-reading
	records := map[string][]byte{"key": valueOf(1)}
	for i := range recordsPerRank - 1 {
		records[fmt.Sprint(i)] = make([]byte, 700)
	}
	fenced := make(chan error, 2)
	go func() { fenced <- stopped.Fence(j.ctx, records) }()
	go func() { fenced <- j.fence(last) }()
	require.NoError(t, j.fence(first))
	require.NoError(t, <-fenced)
	j.reads(last, 1)
	assert.False(t, isClosed(toStopped.flushed()), "the copy fitted in the socket, or was given up")
	require.NoError(t, toStopped.conn.(*net.TCPConn).SetWriteBuffer(1<<20))
	close(resume)
	require.NoError(t, <-fenced)
	j.reads(stopped, 2)
}
