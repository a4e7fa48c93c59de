package pmi

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// slowUplink holds up every Fetch, as an outage between a daemon and its launcher does.
type slowUplink struct {
	*Exchange
	delay time.Duration
}

func (u slowUplink) Fetch(key string) (value string, found bool) {
	time.Sleep(u.delay)
	return u.Exchange.Fetch(key)
}

func TestCloseOutlastsAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		store           string
		timeout, outage time.Duration
		fails           bool
	}{
		"volley":            {store: OwnStore, outage: time.Hour},
		"another":           {store: "kvs", timeout: 10 * time.Second, outage: 21 * time.Second},
		"another, for long": {store: "kvs", timeout: 10 * time.Second, outage: 22 * time.Second, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ours, theirs := net.Pipe()
				share := Share{Store: c.store, Size: 1, Programs: map[int]int{0: 0}}
				served := make(chan bool)
				go func() {
					served <- share.NewServer(slowUplink{NewExchange([]int{0}, nil), c.outage}, nil).Serve(0, theirs)
				}()
				client, err := Connect(t.Context(), ours)
				require.NoError(t, err)
				client.SetFailureTimeout(c.timeout)
				go func() { _, _, _ = client.Get(t.Context(), "key") }()
				synctest.Wait()
				require.Equal(t, c.fails, client.Close() != nil)
				<-served
			})
		})
	}
}
