package coll_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// BenchmarkDepartedClients has a server hold many clients at once, which all crash. It reports the time that the server
// takes for each, from the first crash to the last Disconnect.
func BenchmarkDepartedClients(b *testing.B) {
	for _, ft := range []string{"off", "on"} {
		for _, clients := range []int{100, 1000} {
			b.Run(fmt.Sprint("ft=", ft, "/", clients), func(b *testing.B) {
				ctx, opts := b.Context(), setup{params: "btl=tcp tcp_if=127.0.0.1/32 wait=park failure_timeout=1m ft=" + ft}.options()
				server := volleytest.New(b, 1, opts...).Process(0)
				port, err := server.OpenPort()
				require.NoError(b, err)
				var spent time.Duration
				for b.Loop() {
					exchanges, comms := make([]*sandbox.Exchange, clients), make([]*volley.Comm, clients)
					for i := range clients {
						exchanges[i] = sandbox.NewExchange(1, nil)
						client, err := volley.Init(ctx, append(opts, volley.WithModex(exchanges[i].Member(0, "")))...)
						require.NoError(b, err)
						require.NoError(b, errors.Join(testenv.Together(2, func(side int) (err error) {
							if side == 0 {
								comms[i], err = server.World().Accept(ctx, 0, port)
							} else {
								_, err = client.World().Connect(ctx, 0, port.Address())
							}
							return err
						})...))
					}
					start := time.Now()
					for _, exchange := range exchanges {
						exchange.Kill(0)
					}
					for _, c := range comms {
						require.NoError(b, c.Disconnect(ctx))
					}
					spent += time.Since(start)
				}
				b.ReportMetric(float64(spent.Microseconds())/float64(b.N*clients), "µs/client")
			})
		}
	}
}
