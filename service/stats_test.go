package service

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func TestCallsAndClientsAreCounted(t *testing.T) {
	r := onOne(t)
	prefix := filepath.Join(t.TempDir(), "run")
	r.serving = newProcess(t, volley.WithParam("btl", r.btl), volley.WithParam("monitor_file", prefix))
	r.calling, r.server = r.serving, r.newServer()
	g, l, c := r.gate(r.server, "a\ngate"), r.server.Streams("stream"), r.connect()
	r.echoes(c, 1000)
	r.serving.ResetStats()
	r.echoes(c, 10)
	r.echoes(c, 100<<10)
	isOpError(t, <-start(r.ctx, c, "other", nil), ErrNotFound)
	r.pipe(c, l)
	result := start(r.ctx, c, "a\ngate", nil)
	<-g.entered

	stats := r.serving.Stats()
	require.Len(t, stats.Servers, 1)
	require.Len(t, stats.Servers[0].Clients, 1)
	peer := stats.Servers[0].Clients[0].Address
	assert.Contains(t, peer, fmt.Sprint("pid ", os.Getpid()))
	const both = 10 + 100<<10
	assert.Equal(t, []volley.ServerStats{{
		Addresses: []string{r.address},
		Topics:    map[string]volley.TopicStats{},
		Methods:   map[string]volley.CallStats{"echo": {Calls: 2, RequestBytes: both, ReplyBytes: both}, "a\ngate": {Pending: 1}},
		Clients:   []volley.ConnStats{{Address: peer, Transport: r.btl, Calls: 1, Streams: 1}},
	}}, stats.Servers)
	assert.Equal(t, []volley.ClientStats{{
		ConnStats:   volley.ConnStats{Address: r.address, Transport: r.btl, Calls: 1, Streams: 1},
		Total:       volley.CallStats{Pending: 1, Calls: 4, Failed: 1, RequestBytes: both, ReplyBytes: both},
		Connections: 1,
	}}, stats.Clients)

	g.open()
	require.NoError(t, errors.Join(<-result, c.Close(), r.server.Shutdown(r.ctx), r.server.Close()))
	assert.Empty(t, r.serving.Stats().Servers)
	require.NoError(t, r.serving.Close())
	profile, err := os.ReadFile(prefix + ".0.prof")
	require.NoError(t, err)
	assert.Equal(t, `# POINT TO POINT
# OSC
# COLLECTIVES
# served "a\ngate": 1 calls, 0 failed, 0 request bytes, 0 reply bytes
# served "echo": 2 calls, 0 failed, 102410 request bytes, 102410 reply bytes
# called "`+r.address+`": 5 calls, 1 failed, 102410 request bytes, 102410 reply bytes
`, string(profile))
}
