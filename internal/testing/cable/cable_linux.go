package cable

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
)

// A Tap holds every packet of a network namespace, in its socket's buffer.
type Tap struct {
	t  testing.TB
	fd int
}

// NewTap starts to record in the namespace that a path names, such as /proc/PID/ns/net. The test must have made that.
func NewTap(t testing.TB, namespace string) *Tap {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	require.NoError(t, err)
	defer home.Close()
	there, err := os.Open(namespace)
	require.NoError(t, err)
	defer there.Close()
	if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
		testenv.Missing(t, "this test needs root, to record packets: %v", err)
	}
	everyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, int(everyProtocol))
	require.NoError(t, errors.Join(err, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)))
	t.Cleanup(func() { sys.Close(fd) })
	require.NoError(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 128<<20))
	return &Tap{t, fd}
}

// A Recording is packets, one after another.
type Recording []byte

// Stop returns all that has passed.
func (tap *Tap) Stop() (r Recording) {
	statistics, err := unix.GetsockoptTpacketStats(tap.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	require.NoError(tap.t, err)
	require.Zero(tap.t, statistics.Drops, "packets that were not recorded")
	packet := make([]byte, 256<<10)
	for range statistics.Packets {
		n, err := unix.Read(tap.fd, packet)
		require.NoError(tap.t, err)
		r = append(r, packet[:n]...)
	}
	return r
}

// Has reports whether the recording shows secret: as it is, in hexadecimal, or anywhere within text in base 64.
func (r Recording) Has(secret []byte) bool {
	forms := [][]byte{secret, hex.AppendEncode(nil, secret)}
	for skip := range 3 {
		whole := secret[skip:][:(len(secret)-skip)/3*3]
		forms = append(forms, base64.StdEncoding.AppendEncode(nil, whole), base64.URLEncoding.AppendEncode(nil, whole))
	}
	return slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Contains(r, form) })
}
