package placement

import (
	"context"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLookupsStopWhenTimeIsUp(t *testing.T) {
	var asked []string
	own := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	m := machine{names: []string{"me"}, addresses: own, lookUp: func(_ context.Context, _, name string) ([]netip.Addr, error) {
		asked = append(asked, name)
		return own, nil
	}}
	ctx, cancel := context.WithCancel(t.Context())
	assert.True(t, m.isCalled(ctx, "early"))
	cancel()
	for name, want := range map[string]bool{"late": false, "ME": true, "192.0.2.1": true, "192.0.2.2": false} {
		assert.Equal(t, want, m.isCalled(ctx, name), name)
	}
	assert.Equal(t, []string{"early"}, asked)
}
