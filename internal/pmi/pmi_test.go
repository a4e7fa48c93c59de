package pmi

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// startJob connects size clients to one server.
func startJob(t *testing.T, size int) (context.Context, []*Client, <-chan Fault) {
	ctx := testenv.Watchdog(t)
	faults := make(chan Fault, 16)
	server := NewServer("job", make([]int, size), func(f Fault) { faults <- f })
	clients := make([]*Client, size)
	for rank := range clients {
		ours, theirs := net.Pipe()
		go func() {
			server.Serve(rank, theirs)
			theirs.Close()
		}()
		client, err := Connect(ctx, ours)
		require.NoError(t, err)
		t.Cleanup(client.hangUp)
		clients[rank] = client
	}
	return ctx, clients, faults
}

// scripted connects a client to a launcher that the test plays, past the greeting. Its replies
// have fields out of order and no result code.
func scripted(t *testing.T) (ctx context.Context, c *Client, requests *bufio.Scanner, launcher net.Conn) {
	ctx = testenv.Watchdog(t)
	ours, launcher := net.Pipe()
	requests = bufio.NewScanner(launcher)
	var greeting sync.WaitGroup
	greeting.Go(func() {
		for _, reply := range []string{"cmd=response_to_init", "vallen_max=8 cmd=maxes keylen_max=4", "kvsname=s  cmd=my_kvsname"} {
			requests.Scan()
			fmt.Fprintln(launcher, reply)
		}
	})
	c, err := Connect(ctx, ours)
	require.NoError(t, err)
	greeting.Wait()
	t.Cleanup(c.hangUp)
	return ctx, c, requests, launcher
}

func TestConcurrentExchange(t *testing.T) {
	const size = 5
	ctx, clients, faults := startJob(t, size)
	var ranks sync.WaitGroup
	for rank, c := range clients {
		ranks.Go(func() {
			for round := range 3 {
				assert.NoError(t, c.Put(ctx, fmt.Sprint(round, "-", rank), fmt.Sprint("v=", rank)))
				assert.NoError(t, c.Barrier(ctx))
				var gets sync.WaitGroup
				for peer := range size + 1 {
					gets.Go(func() {
						value, found, err := c.Get(ctx, fmt.Sprint(round, "-", peer))
						if assert.NoError(t, err) && assert.Equal(t, peer < size, found) && found {
							assert.Equal(t, fmt.Sprint("v=", peer), value)
						}
					})
				}
				gets.Wait()
			}
		})
	}
	ranks.Wait()
	for _, c := range clients {
		require.NoError(t, c.Close())
		require.ErrorIs(t, c.Put(ctx, "k", "v"), core.ErrClosed)
	}
	assert.Empty(t, faults)
}

func TestCancelledGetLeavesLaterCallsInStep(t *testing.T) {
	ctx, c, requests, launcher := scripted(t)
	impatient, cancel := context.WithCancel(ctx)
	gaveUp := make(chan struct{})
	go func() {
		requests.Scan()
		fmt.Fprint(launcher, "cmd=get_result val")
		cancel()
		<-gaveUp
		fmt.Fprintln(launcher, "ue=stale")
		requests.Scan()
		fmt.Fprintln(launcher, "cmd=get_result value=fresh")
	}()
	_, _, err := c.Get(impatient, "a")
	require.ErrorIs(t, err, context.Canceled)
	close(gaveUp)
	value, _, err := c.Get(ctx, "b")
	require.NoError(t, err)
	assert.Equal(t, "fresh", value)
}

func TestClientRespectsTheLaunchersLimits(t *testing.T) {
	ctx, c, _, _ := scripted(t)
	require.ErrorContains(t, c.Put(ctx, "four", "v"), "key of 1 to 3 bytes")
	require.ErrorContains(t, c.Put(ctx, "k", "12345678"), "value of 1 to 7 bytes")
	require.ErrorContains(t, c.Put(ctx, "k", "a b"), "without spaces")
}

func TestBadReplies(t *testing.T) {
	for reply, want := range map[string]string{
		"":                           "lost the connection",
		"hello\n":                    "no command",
		"cmd=maxes\n":                "in place of put_result",
		"cmd=put_result rc=1 msg=no": "lost the connection",
		"cmd=put_result rc=1\n":      "refused cmd=put",
		strings.Repeat("x", 1<<20):   "longer than 4096 bytes",
	} {
		ctx, c, requests, launcher := scripted(t)
		go func() {
			requests.Scan()
			fmt.Fprint(launcher, reply)
			launcher.Close()
		}()
		require.ErrorContains(t, c.Put(ctx, "k", "v"), want)
	}
}

func TestCloseInterruptsBarrier(t *testing.T) {
	ctx, c, requests, _ := scripted(t)
	result := make(chan error)
	go func() { result <- c.Barrier(ctx) }()
	requests.Scan()
	require.NoError(t, c.Close())
	require.ErrorIs(t, <-result, core.ErrClosed)
}

func TestNoRequestFollowsClose(t *testing.T) {
	for range 100 {
		ctx, clients, faults := startJob(t, 1)
		c, asking := clients[0], make(chan struct{})
		var getter sync.WaitGroup
		getter.Go(func() {
			_, _, err := c.Get(ctx, "k")
			for close(asking); err == nil; {
				_, _, err = c.Get(ctx, "k")
			}
			assert.ErrorIs(t, err, core.ErrClosed)
		})
		<-asking
		require.NoError(t, c.Close())
		getter.Wait()
		require.Empty(t, faults)
	}
}

func TestCloseFinalizesAfterABarrierThatWasNeverSent(t *testing.T) {
	_, c, requests, launcher := scripted(t)
	require.ErrorIs(t, c.Barrier(testenv.Ended()), context.Canceled)
	last := make(chan string, 1)
	go func() {
		requests.Scan()
		last <- requests.Text()
		fmt.Fprintln(launcher, "cmd=finalize_ack")
	}()
	require.NoError(t, c.Close())
	assert.Equal(t, "cmd=finalize", <-last)
}

// A stalledUplink answers no fetch until its channel is closed.
type stalledUplink struct {
	Uplink
	until <-chan struct{}
}

func (u stalledUplink) Fetch(string) (string, bool) {
	<-u.until
	return "", false
}

func TestAbortDoesNotWaitBehindAGet(t *testing.T) {
	watchdog := testenv.Watchdog(t)
	stall, end := context.WithCancel(watchdog)
	defer end()
	var status int
	report := func(f Fault) {
		assert.NoError(t, stall.Err(), "the fetch had ended")
		status = f.Status
		end()
	}
	share := Share{Store: "job", Size: 1, Programs: map[int]int{0: 0}}
	share.NewServer(stalledUplink{NewExchange([]int{0}, report), stall.Done()}, report).Serve(0, struct {
		io.Reader
		io.Writer
	}{strings.NewReader(hello + "cmd=get kvsname=job key=remote\ncmd=abort exitcode=7\n"), io.Discard})
	assert.Equal(t, 7, status)
}

func TestBarrierThatCannotFinishIsAFault(t *testing.T) {
	ctx, clients, faults := startJob(t, 2)
	require.NoError(t, clients[1].Close())
	go func() { _ = clients[0].Barrier(ctx) }()
	assert.Equal(t, Fault{Rank: 1, Status: 1, What: "left while other ranks wait for it in Init", Absent: true}, <-faults)
}

func TestAbortIsNeverStatusZero(t *testing.T) {
	for code, want := range map[int]int{0: 1, 256: 1, -256: 1, 7: 7, 263: 7, -1: 255} {
		_, clients, faults := startJob(t, 1)
		clients[0].Abort(code)
		assert.Equal(t, want, (<-faults).Status)
	}
}

const hello = "cmd=init pmi_version=1\n"

// serveText plays a job of one rank that sends requests.
func serveText(requests string) (replies string, faults []Fault) {
	var out bytes.Buffer
	server := NewServer("job", []int{0}, func(f Fault) { faults = append(faults, f) })
	server.Serve(0, struct {
		io.Reader
		io.Writer
	}{strings.NewReader(requests), &out})
	return out.String(), faults
}

func TestServerRefusals(t *testing.T) {
	for requests, want := range map[string]string{
		"cmd=init pmi_version=2\n":                      "only_version_1",
		hello + hello:                                   "has_taken_this_rank",
		hello + "cmd=finalize\n" + hello:                "has_taken_this_rank",
		hello + "cmd=put kvsname=other key=k value=v\n": "no_such_store",
		hello + "cmd=put kvsname=job key=k value=" + strings.Repeat("v", valueMax) + "\n": "bad_length",
		hello + strings.Repeat("cmd=put kvsname=job key=k value=v\n", putsPerRank+1):      "too_many_keys",
	} {
		replies, faults := serveText(requests)
		assert.Contains(t, replies, want)
		assert.Empty(t, faults)
	}
	for requests, want := range map[string]string{
		"cmd=barrier_in\n":           "out of turn",
		hello + "cmd=spawn\n":        "does not serve",
		"text\n":                     "no command",
		strings.Repeat("x", maxLine): "longer than",
	} {
		_, faults := serveText(requests)
		require.Len(t, faults, 1)
		assert.Contains(t, faults[0].What, want)
	}
}

// FuzzServer checks that each reply is one well-formed line, and that no fault is a success.
func FuzzServer(f *testing.F) {
	f.Add(hello + "cmd=put kvsname=job key=k value=v\ncmd=barrier_in\ncmd=get kvsname=job key=k\ncmd=finalize\n")
	f.Add(hello + "cmd=get_maxes\ncmd=get_appnum\ncmd=abort exitcode=256\n")
	f.Fuzz(func(t *testing.T, requests string) {
		replies, faults := serveText(requests)
		require.LessOrEqual(t, strings.Count(replies, "\n"), strings.Count(requests, "\n"))
		for line := range strings.Lines(replies) {
			_, err := newReader(strings.NewReader(line)).next()
			require.NoError(t, err)
		}
		for _, fault := range faults {
			require.NotZero(t, fault.Status&0xff)
			require.NotContains(t, fault.What, "\n")
		}
	})
}

// FuzzParse checks that what was parsed can be written out and read back.
func FuzzParse(f *testing.F) {
	f.Add("cmd=get_result rc=-1 msg=key not found  value=a=b")
	f.Fuzz(func(t *testing.T, line string) {
		m, err := parse(line)
		if err != nil {
			require.ErrorIs(t, err, errMalformed)
			return
		}
		var words []string
		for key, value := range m {
			words = append(words, key+"="+value)
		}
		again, err := parse(strings.Join(words, " "))
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
