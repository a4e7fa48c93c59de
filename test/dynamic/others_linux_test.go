package dynamic_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// keep accepts one client, and says what becomes of it. The job must then still work.
func keep(p *volley.Process, _ []string) error {
	inter, err := acceptOne(p)
	if err != nil {
		return err
	}
	fmt.Println("pid", os.Getpid(), "is rank", p.World().Rank())
	if p.World().Rank() == 0 {
		_, err := inter.Recv(forever, 0, 0, nil)
		fmt.Println("client gone:", errors.Is(err, volley.ErrProcFailed))
	}
	if err := inter.Disconnect(forever); err != nil {
		return err
	}
	if _, err := p.World().Agree(forever, 0); err != nil {
		return err
	}
	return exercise(p.World())
}

func acceptOne(p *volley.Process) (*volley.Comm, error) {
	port, err := openPort(p)
	if err != nil {
		return nil, err
	}
	return p.World().Accept(forever, 0, port)
}

// stay connects to $ADDRESS, and waits until the server's rank 0 fails.
func stay(p *volley.Process, _ []string) error {
	inter, err := p.World().Connect(forever, 0, os.Getenv("ADDRESS"))
	if err != nil {
		return err
	}
	fmt.Println("connected")
	_, err = inter.Recv(forever, 0, 0, nil)
	fmt.Println("server gone:", errors.Is(err, volley.ErrProcFailed))
	return inter.Disconnect(forever)
}

// revoke accepts one client. After a line of input it sends more than the link holds, revokes and closes.
func revoke(p *volley.Process, _ []string) error {
	inter, err := acceptOne(p)
	if err == nil {
		err = inter.Warm(forever, 0)
	}
	if err != nil {
		return err
	}
	fmt.Println("accepted")
	_, _ = fmt.Scanln()
	for sent := true; sent && err == nil; {
		sent, err = inter.TrySend(0, 1, make([]byte, 1<<20))
	}
	inter.Revoke()
	return err
}

func TestAHastyClientEndsOnlyItsOwnConnection(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--ft"}} {
		server := harness.Start(t, harness.Job(2, harness.Program("keep"), flags...), local)
		client := harness.Start(t, harness.Program("stay"), local, harness.Env(address(server), "VOLLEY_FT=on", "VOLLEY_FAILURE_TIMEOUT=500ms"))
		client.Await("connected", 1)
		pid := number(regexp.MustCompile(`pid (\d+) is rank 0`).FindStringSubmatch(server.Await("is rank", 2))[1])
		require.NoError(t, harness.Stop(pid))
		client.Await("server gone: true", 1)
		require.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
		result := server.Wait().OK(t)
		assert.Contains(t, result.Stdout, "client gone: true")
		assert.Empty(t, result.Stderr)
		client.Wait().OK(t)
	}
}

func TestCloseGivesUpOnAStoppedPeerOfAnotherJob(t *testing.T) {
	t.Parallel()
	stdin, input, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	server := harness.Start(t, harness.Program("revoke"), local, harness.Env("VOLLEY_FAILURE_TIMEOUT=300ms"), func(cmd *exec.Cmd) { cmd.Stdin = stdin })
	client := harness.Start(t, harness.Program("stay"), local, harness.Env(address(server)))
	server.Await("accepted", 1)
	client.Stop()
	require.NoError(t, input.Close())
	assert.Regexp(t, `a revocation has not reached rank 0 of job .*\(failure_timeout\)\nmessages to rank 0 of job .* are lost`, server.Wait().Stderr)
}

// Only the client can dial, and every rank of the server has to speak to every rank of it.
func TestAClientBehindAFirewallIsReached(t *testing.T) {
	t.Parallel()
	testenv.Command(t, "nft")
	c := testbed.New(t, 1)
	t.Cleanup(c.RequireIdle)
	c.Hosts[0].Shell(`nft 'table ip wall { chain in { type filter hook input priority 0; iifname eth0 tcp flags == syn reject; }; }'`)
	server := c.Head.Start(harness.Job(3, harness.Program("greet")))
	c.Hosts[0].Start(harness.Job(3, harness.Program("greet")), harness.Env(address(server))).Wait().OK(t)
	server.Wait().OK(t)
}

// greet has each rank of a server send to each of a client, which makes no call until all have.
func greet(p *volley.Process, _ []string) error {
	address := os.Getenv("ADDRESS")
	if address == "" {
		inter, err := acceptOne(p)
		for rank := 0; err == nil && rank < inter.RemoteGroup().Size(); rank++ {
			err = inter.Send(forever, rank, 0, nil)
		}
		if err == nil {
			err = p.World().Barrier(forever)
		}
		if err == nil && inter.Rank() == 0 {
			err = inter.Send(forever, 0, 1, nil)
		}
		return err
	}
	inter, err := p.World().Connect(forever, 0, address)
	if err == nil && inter.Rank() == 0 {
		_, err = inter.Recv(forever, 0, 1, nil)
	}
	if err == nil {
		err = p.World().Barrier(forever)
	}
	for rank := 0; err == nil && rank < inter.RemoteGroup().Size(); rank++ {
		_, err = inter.Recv(forever, rank, 0, nil)
	}
	return err
}
