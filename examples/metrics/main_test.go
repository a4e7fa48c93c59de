package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
	"github.com/volley/volley/volleytest"
)

func TestBothFormatsHaveTheTraffic(t *testing.T) {
	volleytest.Run(t, 2, func(ctx context.Context, p *volley.Process) error {
		for range 3 {
			if err := work(ctx, p.World()); err != nil {
				return err
			}
		}
		peer, err := p.World().Peer(1 - p.World().Rank())
		if err != nil {
			return err
		}

		page := httptest.NewRecorder()
		prometheus(p).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		assert.Contains(t, page.Body.String(), "\nvolley_endpoints 1\n")
		for _, sample := range []string{
			`bucket{kind="user",peer="%v",le="15"} 0`, `bucket{kind="user",peer="%v",le="255"} 3`, `bucket{kind="user",peer="%v",le="+Inf"} 3`,
			`sum{kind="user",peer="%v"} 300`, `count{kind="collective",peer="%v"} 3`,
		} {
			assert.Contains(t, page.Body.String(), "\nvolley_sent_bytes_"+fmt.Sprintf(sample, peer.Name)+"\n")
		}

		var vars struct {
			Sent map[string]map[string]volley.Traffic
		}
		err = json.Unmarshal([]byte(variable(p).String()), &vars)
		assert.Equal(t, p.Stats().User[peer.Name], vars.Sent["user"][peer.Name.String()])
		return err
	}, volley.WithParam("monitor", "on"))
}

func TestBothFormatsHaveTheCalls(t *testing.T) {
	t.Chdir(t.TempDir())
	p, err := volley.Init(t.Context())
	require.NoError(t, err)
	defer func() { assert.NoError(t, p.Close()) }()
	server := service.NewServer(p)
	server.Handle("ping", func(_ context.Context, _, reply []byte) ([]byte, error) { return reply, nil })
	address, err := server.Listen("unix:s")
	require.NoError(t, err)
	for _, method := range []string{"ping", "absent"} {
		client, err := service.Dial(t.Context(), p, address)
		require.NoError(t, err)
		_, err = client.Call(t.Context(), method, nil, nil)
		require.Equal(t, method == "ping", err == nil, err)
	}

	page := httptest.NewRecorder()
	prometheus(p).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, sample := range []string{
		`calls_total{side="server",method="ping"} 1`, `calls_total{side="client",address="unix:s"} 2`,
		`failed_calls_total{side="client",address="unix:s"} 1`,
	} {
		assert.Contains(t, page.Body.String(), "\nvolley_"+sample+"\n")
	}

	var vars volley.Stats
	require.NoError(t, json.Unmarshal([]byte(variable(p).String()), &vars))
	assert.Equal(t, p.Stats().Servers, vars.Servers)
	assert.ElementsMatch(t, p.Stats().Clients, vars.Clients)
}
