package inet

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARangeOfPortsIsUsedUp(t *testing.T) {
	taken, err := ListenTCP("127.0.0.1:0")
	require.NoError(t, err)
	port := addressOf(taken.Addr()).Port()
	err = PortRange{port, port}.Search().Listen(func(port uint16) error {
		_, err := ListenTCP(fmt.Sprint("127.0.0.1:", port))
		return err
	})
	require.ErrorIs(t, err, ErrNoPort)
	require.ErrorContains(t, err, "no port of tcp_ports")
	require.NoError(t, taken.Close())
}

func TestPrivilegedPortsAreNotFree(t *testing.T) {
	open := func(port uint16) error {
		if port < 1024 {
			return syscall.EACCES
		}
		return nil
	}
	require.NoError(t, PortRange{1000, 1024}.Search().Listen(open))
	require.ErrorIs(t, PortRange{1000, 1023}.Search().Listen(open), ErrNoPort)
}

func FuzzPorts(f *testing.F) {
	for _, text := range []string{"7400-7499", " 1 - 65535", "7", "0", "9-1", "-", "1-65536"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := parsePorts(text); err == nil && text != "" {
			require.NotZero(t, r.First)
			again, err := parsePorts(r.String())
			require.NoError(t, err)
			require.Equal(t, r, again)
		}
	})
}
