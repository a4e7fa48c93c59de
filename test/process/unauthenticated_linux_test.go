package process_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// listeners lists this process's listening sockets, as "network address" lines.
func listeners() (string, error) {
	entries, err := os.ReadDir("/proc/self/fd")
	var lines strings.Builder
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens != 1 {
			continue
		}
		switch address, _ := unix.Getsockname(fd); a := address.(type) {
		case *unix.SockaddrUnix:
			fmt.Fprintln(&lines, "unix", a.Name)
		case *unix.SockaddrInet4:
			fmt.Fprintln(&lines, "tcp", netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port)))
		case *unix.SockaddrInet6:
			fmt.Fprintln(&lines, "tcp", netip.AddrPortFrom(netip.AddrFrom16(a.Addr), uint16(a.Port)))
		}
	}
	return lines.String(), err
}

// connectBadly connects to each of a rank's sockets in every wrong way, and returns the connections that stay open.
func connectBadly(t *testing.T, listed string) (open []net.Conn) {
	const idle = 150 // more than may wait to authenticate
	sockets := strings.Split(strings.TrimSpace(listed), "\n")
	require.Len(t, sockets, 2)
	for _, socket := range sockets {
		network, address, _ := strings.Cut(socket, " ")
		if network == "tcp" {
			require.True(t, netip.MustParseAddrPort(address).Addr().IsLoopback(), "a job on one host listens on %s", address)
		}
		call := func(words string) net.Conn {
			conn, err := net.Dial(network, address)
			require.NoError(t, err)
			t.Cleanup(func() { conn.Close() })
			_, _ = io.WriteString(conn, words) // it may have been dropped already
			return conn
		}
		call("").Close()
		open = append(open, call("GET / HTTP/1.1\r\n\r\n"), call(strings.Repeat("\xff", 4096)), call("v"))
		for range idle {
			open = append(open, call(""))
		}
	}
	return open
}

func TestUnauthenticatedConnectionsCostNothing(t *testing.T) {
	t.Parallel()
	l := newLauncher(t, 4)
	for _, choice := range []string{"", "", "", "tcp"} {
		l.add(harness.Env("VOLLEY_BTL=" + choice))
	}
	ranks := l.init()
	sockets := ranks[0].do("listeners")
	ranks[0].post("pong", 1, 0, 200)
	ranks[1].post("ping", 0, int(time.Millisecond), 200)
	unauthenticated := connectBadly(t, sockets)
	ranks[0].succeeds()
	ranks[1].succeeds()
	for number, transport := range map[int]string{2: "shm", 3: "tcp"} {
		ranks[number].do("send", 0, 8) // so it is the newcomer that dials, past the idle connections
		ranks[0].do("recv", number, 8)
		talk(ranks[0], ranks[number], transport)
	}
	if testing.Short() {
		return
	}
	for _, conn := range unauthenticated {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(testenv.Patience/2)))
		_, err := io.ReadAll(conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "a connection to %v was never dropped", conn.RemoteAddr())
	}
	talk(ranks[0], ranks[1], "shm")
}

func TestAnotherJobWithThisOnesAddress(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"shm", "tcp"} {
		for _, sameName := range []bool{false, true} { // with the same name, only the secret differs
			t.Run(fmt.Sprint(transport, " same name ", sameName), func(t *testing.T) {
				var jobs [2][]*rank
				name := rand.Text()
				for i := range jobs {
					if !sameName {
						name = rand.Text()
					}
					l := newNamedLauncher(t, 2, name)
					for range 2 {
						l.add(harness.Env("VOLLEY_BTL="+transport, "VOLLEY_FAILURE_TIMEOUT=100ms"))
					}
					jobs[i] = l.init()
				}
				target, misled, key := jobs[0][1], jobs[1][0], "btl."+transport
				misled.do("mislead", key, target.do("record", key))
				misled.post("send", 1, 1000)
				text, ok := misled.reply()
				require.False(t, ok)
				require.Contains(t, text, "no transport reaches the peer")
				require.Empty(t, target.do("transports", 0))
				talk(jobs[0][0], target, transport)
			})
		}
	}
}
