package pml_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml"
)

// join starts a rank for each list of parameters.
func join(t *testing.T, settings ...string) ([]*volley.Process, []error) {
	ctx, exchange, ranks := testenv.Watchdog(t), sandbox.NewExchange(len(settings), nil), make([]*volley.Process, len(settings))
	return ranks, testenv.Together(len(ranks), func(rank int) (err error) {
		opts := append(testenv.Params("btl=tcp "+settings[rank], volley.WithParam), volley.WithModex(exchange.Member(rank, "")))
		ranks[rank], err = volley.Init(ctx, opts...)
		if err == nil {
			t.Cleanup(func() { _ = ranks[rank].Close() })
		}
		return err
	})
}

func start(t *testing.T, settings ...string) []*volley.Process {
	ranks, errs := join(t, settings...)
	require.NoError(t, errors.Join(errs...))
	return ranks
}

// carriers runs a job of two, and returns what carried its messages.
func carriers(t *testing.T, setting string) []string {
	ranks := start(t, setting, setting)
	require.NoError(t, ranks[0].World().Warm(testenv.Watchdog(t), 1))
	peer, err := ranks[0].World().Peer(1)
	require.NoError(t, err)
	require.NoError(t, errors.Join(ranks[0].Close(), ranks[1].Close()))
	return peer.Transports
}

// onPort is a component that drives an RDMA port.
func onPort(port string) mtl.Component {
	c := newNetwork().component("vendor", mtl.PriorityHardware)
	c.Ports = func(param.Values) []string { return []string{port} }
	return c
}

var absent = mtl.Component{
	Name: "absent", Priority: func(param.Values) int { return mtl.PriorityOnlyWay },
	Open: func(mtl.Config) (mtl.Transport, error) { return nil, errors.New("no cable") },
}

func TestTheBestLayerIsChosenAndNoOtherOpened(t *testing.T) {
	for setting, want := range map[string]string{
		"": "hard", "pml=cm": "hard", "pml=ob1": "tcp", "pml=ob1 mtl=hard": "tcp", "mtl=^hard": "tcp",
		"pml=cm mtl=^hard": "soft", "mtl=SOFT": "soft", "mtl=soft,hard": "hard", "encrypt=on": "tcp", "encrypt=off": "hard",
	} {
		t.Run(setting, func(t *testing.T) {
			networks := map[string]*network{"soft": newNetwork(), "hard": newNetwork()}
			pml.Offer(t, networks["soft"].component("soft", mtl.PrioritySoftware), absent, networks["hard"].component("hard", mtl.PriorityHardware))
			assert.Equal(t, []string{want}, carriers(t, setting))
			for name, n := range networks {
				assert.Equal(t, name == want, len(n.ends) > 0, "%s was opened", name)
				assert.Zero(t, n.open, "%s is left open", name)
			}
		})
	}
}

func TestAComponentYieldsItsPortUnlessAskedFor(t *testing.T) {
	pml.Offer(t, onPort("mlx5_0:1"))
	assert.Equal(t, []string{"vendor"}, carriers(t, ""), "btl leaves verbs out")
	pml.GiveVerbs(t, "rxe0:1")
	assert.Equal(t, []string{"vendor"}, carriers(t, ""), "verbs has only another adapter")
	pml.GiveVerbs(t, "rxe0:1", "mlx5_0:1")
	for setting, want := range map[string]string{"": "tcp", "mtl=^other": "tcp", "mtl=vendor": "vendor", "pml=cm": "vendor"} {
		assert.Equal(t, []string{want}, carriers(t, setting), setting)
	}
}

func TestAChoiceThatCannotBeHonouredSaysWhy(t *testing.T) {
	narrow := newNetwork()
	narrow.limits.Bits = 32
	pml.Offer(t, absent, narrow.component("narrow", mtl.PrioritySoftware))
	for setting, want := range map[string]string{
		"mtl=ofi": "build tag", "pml=cm mtl=^absent,narrow": "cm needs a matching transport", "mtl=absent": "no cable",
		"mtl=narrow": "matches 32 bits", "pml=ob2": "ob1",
	} {
		_, errs := join(t, setting)
		assert.ErrorContains(t, errs[0], want, setting)
	}
	assert.Zero(t, narrow.open)
}

func TestRanksThatChoseDifferentlyAreTold(t *testing.T) {
	n := newNetwork()
	pml.Offer(t, n.component("one", mtl.PrioritySoftware), n.component("two", mtl.PrioritySoftware))
	ranks, errs := join(t, "", "mtl=one", "mtl=one", "mtl=two")
	require.NoError(t, errors.Join(errs[:2]...))
	assert.ErrorContains(t, errs[2], `rank 3: it chose "pml=cm mtl=two" and this process "pml=cm mtl=one"`)
	assert.ErrorContains(t, errs[3], `rank 0: it chose "pml=ob1"`)
	for rank, p := range ranks[:2] {
		_, recvErr := p.World().Recv(testenv.Watchdog(t), 1-rank, 0, nil)
		for _, err := range []error{recvErr, p.World().Send(testenv.Watchdog(t), 1-rank, 0, nil)} {
			assert.ErrorIs(t, err, volley.ErrUnreachable)
			assert.ErrorContains(t, err, "all must choose alike")
		}
	}
}
