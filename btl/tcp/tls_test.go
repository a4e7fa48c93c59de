package tcp

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/secure"
)

// peek returns what waits in a link's socket, once there is something.
func peek(t *testing.T, l *link) []byte {
	for n := 0; n < 1; {
		n, _ = unix.Poll([]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}, -1)
	}
	waiting := make([]byte, bufferSize)
	n, _, err := unix.Recvfrom(l.fd, waiting, unix.MSG_PEEK)
	require.NoError(t, err)
	return waiting[:n]
}

func TestABurstSharesARecord(t *testing.T) {
	for encrypt, overhead := range map[string]int{"auto": 0, "on": secure.RecordOverhead} {
		a, b := start(t, rankOf(0), param.Values{}), start(t, rankOf(1), with(t, "encrypt", encrypt))
		near, far := a.dial(b)
		near.link.Hold()
		for range 50 {
			require.True(t, near.link.Send(nil, []byte("readable")))
		}
		near.link.Flush()
		waiting := peek(t, far.link)
		require.Len(t, waiting, 50*(prefixSize+8)+overhead)
		require.Equal(t, overhead == 0, bytes.Contains(waiting, []byte("readable")))
		b.until(func() bool { return far.arrived == 50 })
	}
}

func TestAChangedRecordIsNeverDelivered(t *testing.T) {
	a, b := start(t, rankOf(0), with(t, "encrypt", "on")), start(t, rankOf(1), param.Values{})
	near, far := a.dial(b)
	record, err := near.link.tls.Seal(nil, item(frameKind, 0, 8))
	require.NoError(t, err)
	record[10]++
	_, err = send(near.link.fd, record)
	require.NoError(t, err)
	b.until(func() bool { return far.ended })
	require.ErrorContains(t, far.err, "bad record MAC")
	require.Zero(t, far.arrived)
}

func FuzzReadTerms(f *testing.F) {
	var sample bytes.Buffer
	record := inet.Record{Rails: 1, Addresses: []inet.Address{{AddrPort: netip.MustParseAddrPort("10.0.0.1:7")}}}
	require.NoError(f, writeTerms(&sample, termsHead{Policy: secure.Auto, Remote: true}, record.Encode()))
	f.Add(sample.Bytes())
	f.Fuzz(func(t *testing.T, input []byte) {
		first, err := readTerms(bytes.NewReader(input))
		if err != nil {
			return
		}
		var again bytes.Buffer
		require.NoError(t, writeTerms(&again, first.termsHead, first.record.Encode()))
		second, err := readTerms(&again)
		require.NoError(t, err)
		require.Equal(t, first, second)
		require.LessOrEqual(t, first.Policy, secure.On)
	})
}
