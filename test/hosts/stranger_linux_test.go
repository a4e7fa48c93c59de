package hosts_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
)

const tcpKey = "btl.tcp"

// A tappedModex counts reads, and can give a false TCP record for every peer.
type tappedModex struct {
	modex.Modex
	modex.Locality
	reads  atomic.Int64
	forged []byte
}

func tap() (*tappedModex, error) {
	launcher, err := modex.Detect(forever)
	if err != nil {
		return nil, err
	}
	return &tappedModex{Modex: launcher, Locality: launcher.(modex.Locality)}, nil
}

func (m *tappedModex) Get(ctx context.Context, rank int, key string) ([]byte, error) {
	if m.reads.Add(1); key == tcpKey && m.forged != nil {
		return m.forged, nil
	}
	return m.Modex.Get(ctx, rank, key)
}

// relay has ranks 0 and 1 play ping-pong until the input ends. Then each rank meets the next.
func relay([]string) error {
	m, err := tap()
	if err != nil {
		return err
	}
	return inJob(func(world *volley.Comm) error {
		ended := make(chan struct{}, 1)
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			ended <- struct{}{}
		}()
		rank, theirs := world.Rank(), []byte{0}
		record, err := m.Get(forever, rank, tcpKey)
		if err != nil {
			return err
		}
		fmt.Printf("playing as %d at %x\n", rank, record)
		for over := rank > 1; !over; time.Sleep(time.Millisecond) {
			ours := []byte{byte(len(ended))}
			if _, err := world.Sendrecv(forever, 1-rank, 0, ours, 1-rank, 0, theirs); err != nil {
				return err
			}
			over = ours[0]&theirs[0] == 1
		}
		return swap(world, (rank+1)%world.Size(), (rank+world.Size()-1)%world.Size(), 8)
	}, volley.WithModex(m))
}

// misled has rank 0 look for rank 1 at the record in args.
func misled(args []string) error {
	m, err := tap()
	if err != nil {
		return err
	}
	if m.forged, err = hex.DecodeString(args[0]); err != nil {
		return err
	}
	return inJob(func(world *volley.Comm) error {
		if world.Rank() == 1 {
			time.Sleep(time.Hour)
		}
		return world.Ssend(forever, 1, 0, nil)
	}, volley.WithModex(m))
}

func TestStrangersAtTheJobsOwnPorts(t *testing.T) {
	s := newCluster(t, 3)
	input, stdin := pipe(t)
	launcher := s.Head.Start(job(s.HostList(1), 3, harness.Program("relay")), from(input))
	printed := launcher.Await("playing", 3)
	assert.Empty(t, s.Head.Shell("ss -Hltun"), "the launcher listens")

	for i, h := range s.Hosts {
		listeners := h.Shell("ss -Hltnp 'sport != 22'")
		assert.NotContains(t, listeners, `"volley"`, "a daemon listens")
		port := regexp.MustCompile(`10\.77\.0\.\d:(\d+)`).FindStringSubmatch(listeners)
		require.NotNil(t, port, listeners)
		script := `: <>$0; echo 'GET / HTTP/1.1' >$0; exec 3<>$0; echo silent; exec cat <&3`
		stranger := s.Head.Start([]string{testenv.Command(t, "bash"), "-ec", script, fmt.Sprintf("/dev/tcp/10.77.0.%d/%s", i+1, port[1])})
		stranger.Await("silent", 1)
	}

	_, record, _ := strings.Cut(printed, "playing as 1 at ")
	other := s.run("h1,h2", 2, harness.Program("misled", strings.Fields(record)[0]))
	assert.Regexp(t, `10\.77\.0\.2:\d+.*\nvolley: rank 0 .* exited with status 1\n$`, other.Stderr)

	stdin.Close()
	assert.Equal(t, harness.Result{Stdout: printed}, launcher.Wait())
}
