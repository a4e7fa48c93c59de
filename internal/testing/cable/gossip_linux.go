package cable

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/modex"
)

// message is what the ranks send each other.
const message = "a confidential message between ranks"

// A Meeting is two jobs without a launcher, which do all that moves a secret. TestMain must offer [Gossip] as "gossip".
type Meeting struct {
	Ranks      int                                       // in each job
	Rendezvous [2]string                                 // where each one's rank 0 listens
	Command    func(rank int, command []string) []string // puts a rank on its host
	Env        []string
}

// Overhear holds the meeting, and checks that the tap has seen no secret. It reports whether it has seen messages.
func (m Meeting) Overhear(t *testing.T, tap *Tap) (readable bool) {
	file, password := filepath.Join(t.TempDir(), "address"), rand.Text()
	var ranks []*harness.Process
	for job, role := range []string{"server", "client"} {
		for rank := range m.Ranks {
			ranks = append(ranks, harness.Start(t, m.Command(rank, harness.Program("gossip", role, file)), harness.Env(m.Env...), harness.Env(
				"VOLLEY_RENDEZVOUS="+m.Rendezvous[job], "VOLLEY_SECRET="+password, fmt.Sprint("VOLLEY_SIZE=", m.Ranks), fmt.Sprint("VOLLEY_RANK=", rank))))
		}
	}
	secrets, kinds := map[string]string{password: "password"}, map[string]int{}
	for _, p := range ranks {
		for line := range strings.Lines(p.Wait().OK(t).Stdout) {
			kind, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			secret, err := hex.DecodeString(text)
			require.NoError(t, err, line)
			secrets[string(secret)] = kind
		}
	}
	seen := tap.Stop()
	for secret, kind := range secrets {
		kinds[kind]++
		assert.False(t, seen.Has([]byte(secret)), "the secret of a %s is on the cable", kind)
	}
	require.Equal(t, map[string]int{"password": 1, "job": 3, "port": 2, "registry": 1}, kinds)
	return seen.Has([]byte(message))
}

var forever = context.Background()

// Gossip is a rank of a Meeting. It prints each secret that it knows.
func Gossip(args []string) error {
	if address := os.Getenv("VOLLEY_PARENT"); address != "" {
		revealPort(address)
		reveal("registry", []byte(os.Getenv("VOLLEY_PARENT_REGISTRY")))
	}
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	p, err := volley.Init(forever, volley.WithModex(m))
	if err != nil {
		return err
	}
	secret, err := m.Get(forever, 0, "secret")
	if err != nil {
		return err
	}
	reveal("job", secret)
	other := p.Parent()
	switch args[0] {
	case "server":
		other, err = serve(p, args[1])
	case "client":
		other, err = call(p, args[1])
	}
	if err == nil {
		err = mingle(p, other, args[0] == "server")
	}
	return errors.Join(err, p.Close())
}

func reveal(kind string, secret []byte) { fmt.Printf("%s %x\n", kind, secret) }

func revealPort(address string) {
	_, text, _ := strings.Cut(address, ":")
	decoded, _ := base64.RawURLEncoding.DecodeString(text)
	reveal("port", decoded[8:40])
}

// serve spawns a job, and accepts another at a port whose address all have looked up.
func serve(p *volley.Process, file string) (*volley.Comm, error) {
	world := p.World()
	root := world.Size() - 1
	child := harness.Program("gossip", "child")
	children, err := world.Spawn(forever, root, volley.Command{Path: child[0], Args: child[1:], N: 2})
	if err == nil {
		err = mingle(p, children, true)
	}
	var port *volley.Port
	if err == nil && world.Rank() == root {
		port, err = p.OpenPort()
	}
	if port != nil {
		revealPort(port.Address())
		err = errors.Join(p.Registry().Publish(forever, "port", port.Address()),
			os.WriteFile(file+".new", []byte(port.Address()), 0o600), os.Rename(file+".new", file))
	}
	if err == nil {
		_, err = p.Registry().Lookup(forever, "port")
	}
	if err != nil {
		return nil, err
	}
	return world.Accept(forever, root, port)
}

func call(p *volley.Process, file string) (*volley.Comm, error) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if address, err := os.ReadFile(file); err == nil {
			return p.World().Connect(forever, 0, string(address))
		}
	}
}

// mingle has two jobs meet once more, over a bridge, and then sends the message from each rank to each.
func mingle(p *volley.Process, other *volley.Comm, first bool) error {
	bridge, err := other.Merge(forever, !first)
	if err != nil {
		return err
	}
	remoteLeader := p.World().Size() + other.RemoteGroup().Size() - 1
	leader := 0
	if !first {
		leader, remoteLeader = p.World().Size()-1, 0
	}
	again, err := p.World().CreateInter(forever, leader, bridge, remoteLeader, 0)
	if err != nil {
		return err
	}
	all := []byte(strings.Repeat(message, bridge.Size()))
	return errors.Join(volley.Alltoall(forever, bridge, all, make([]byte, len(all))), again.Barrier(forever))
}
