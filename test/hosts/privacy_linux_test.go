package hosts_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/testing/cable"
	"github.com/volley/volley/internal/testing/harness"
)

func TestWhatIsOnTheCable(t *testing.T) {
	t.Parallel()
	for encrypt, readable := range map[string]bool{"auto": false, "on": false, "off": true} {
		t.Run(encrypt, func(t *testing.T) {
			s := newCluster(t, 3)
			meeting := cable.Meeting{
				Ranks: 3, Rendezvous: [2]string{"h1:7400", "h1:7401"}, Env: []string{"VOLLEY_ENCRYPT=" + encrypt},
				Command: func(rank int, command []string) []string { return s.Hosts[rank].Command(command...) },
			}
			assert.Equal(t, readable, meeting.Overhear(t, cable.NewTap(t, s.Head.Network())))
		})
	}
}

// greet has each rank take its own value of encrypt from args, and print whether it is encrypted to each.
func greet(args []string) error {
	rank, _ := strconv.Atoi(os.Getenv("PMI_RANK"))
	return inJob(func(world *volley.Comm) error {
		var encrypted []bool
		for other := range world.Size() {
			if err := swap(world, other, other, 8); err != nil {
				return err
			}
			peer, _ := world.Peer(other)
			encrypted = append(encrypted, peer.Encrypted)
		}
		fmt.Println(rank, encrypted)
		return nil
	}, volley.WithParam("encrypt", args[rank]))
}

func TestTheStricterEndWins(t *testing.T) {
	s := newCluster(t, 2)
	result := s.run("h1:3,h2:2", 5, harness.Program("greet", "off", "auto", "on", "off", "auto"), "--param", "btl=tcp", "--param", "verbose=on").OK(t)
	assert.Equal(t, []string{
		"0 [false false true false true]",
		"1 [false false true true true]",
		"2 [true true false true true]",
		"3 [false true true false false]",
		"4 [true true true false false]",
	}, result.Lines())
	assert.Regexp(t, `route chosen.*tcp.* encrypted=true`, result.Stderr)
	assert.Equal(t, []string{"0 [false false]", "1 [false false]"}, s.run("h1:2", 2, harness.Program("greet", "on", "on")).OK(t).Lines(), "shared memory")
}

// forward takes the rendezvous's port at the first address of localhost, and passes its callers on to the second. It prints all that it carries. With an
// argument it first opens their TLS.
func forward(args []string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:7400")
	if err != nil {
		return err
	}
	fmt.Println("listening")
	for {
		near, err := listener.Accept()
		if err != nil {
			return err
		}
		fmt.Println("called")
		far, err := net.Dial("tcp", "127.0.0.2:7400")
		if err != nil {
			near.Close()
			continue
		}
		var caller, server io.ReadWriter = near, far
		if len(args) > 0 {
			opened, callerErr := new(secure.Key).Handshake(near, secure.Server)
			reopened, serverErr := new(secure.Key).Handshake(far, secure.Client)
			if callerErr != nil || serverErr != nil {
				continue
			}
			caller, server = opened, reopened
		}
		pass := func(to net.Conn, w io.Writer, r io.Reader) {
			defer to.Close()
			_, _ = io.Copy(w, io.TeeReader(r, os.Stdout))
		}
		go pass(far, server, caller)
		go pass(near, caller, server)
	}
}

func TestAForwarderAtLocalhostGetsNothing(t *testing.T) {
	s := newCluster(t, 0)
	s.Head.Shell("echo 127.0.0.2 localhost >>hosts")
	for _, opens := range [][]string{nil, {"opens"}} {
		forwarder := s.Head.Start(harness.Program("forward", opens...))
		forwarder.Await("listening", 1)
		var ranks []*harness.Process
		for rank, host := range []string{"127.0.0.2", "localhost", "localhost", "localhost"} {
			ranks = append(ranks, s.Head.Start(harness.Program("mesh"), rendezvous(rank, 4), harness.Env("VOLLEY_RENDEZVOUS="+host+":7400")))
		}
		for _, p := range ranks {
			p.Wait().OK(t)
		}
		forwarder.Await("called", 3)
		forwarder.Signal(unix.SIGKILL)
		assert.NotContains(t, forwarder.Wait().Stdout, `"Kind"`)
	}
}
