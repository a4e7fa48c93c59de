package service_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service"
)

// containerScript runs the test binary from a descriptor, since that lies where only its owner can go.
const containerScript = `mount -t proc none /proc; mount -t tmpfs none /dev/shm; mount -t tmpfs none /run
	exec 3<"$1"; shift; exec setpriv --reuid "$0" --regid "$0" --clear-groups /proc/self/fd/3 "$@"`

// contain starts an actor as a user, in namespaces of its own.
func (s *scene) contain(user int) *actors.Actor {
	s.t.Helper()
	testenv.Command(s.t, "setpriv")
	testenv.Command(s.t, "mount")
	isolated := harness.Isolated(s.t, unix.CLONE_NEWPID|unix.CLONE_NEWNET|unix.CLONE_NEWNS|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS)
	return s.StartBy(func(command ...string) []string {
		return append([]string{"sh", "-ec", containerScript, fmt.Sprint(user)}, command...)
	}, isolated, func(cmd *exec.Cmd) { cmd.Dir = s.Dir })
}

const serverUser, otherUser = 65534, 65533

func inContainers(t *testing.T, test func(*testing.T, *scene)) {
	t.Parallel()
	for _, r := range []route{{"shm", "path"}, {"tcp", "path"}} {
		if r.isWanted() {
			t.Run(r.String(), func(t *testing.T) { test(t, r.newScene(t)) })
		}
	}
}

func TestContainersThatShareADirectory(t *testing.T) {
	inContainers(t, func(t *testing.T, s *scene) {
		server, client := s.contain(serverUser).Serve(s.place), s.contain(otherUser)
		require.ErrorContains(t, client.TryDial(actors.Place{Address: s.place.Address, NoSecret: true}, 0).Err(), service.ErrRefused.Error())
		require.Equal(t, s.transport, client.Dial(s.place))
		client.Call(actors.Spec{Request: actors.Long, Reply: actors.Long}).AnsweredBy(server)
		s.requireServed(server, client)

		// Neither can see the other's process, but each learns of its death.
		held := client.Hold(actors.Spec{})
		server.Kill()
		held.Ends(actors.Interrupted)
		server = s.contain(otherUser - 1).Serve(s.place)
		held = client.Hold(actors.Spec{})
		client.AwaitClient(1, s.transport)
		client.Kill()
		held.AwaitAbandoned()
		server.Shutdown(0).OK()
	})
}

func TestAPathWithoutASecretKeepsOtherUsersOut(t *testing.T) {
	inContainers(t, func(t *testing.T, s *scene) {
		s.place.NoSecret = true
		server := s.contain(serverUser).Serve(s.place)
		socket, err := os.Stat(strings.TrimPrefix(s.place.Address, "unix:"))
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), socket.Mode().Perm())

		other := s.contain(otherUser)
		s.Await("the other user is told why", func() bool { // a short Dial may end before its first attempt does
			err := other.TryDial(s.place, 50*time.Millisecond).Err()
			require.Error(t, err)
			return strings.Contains(err.Error(), syscall.EACCES.Error())
		})
		same := s.contain(serverUser)
		require.Equal(t, s.transport, same.Dial(s.place))
		same.Call(actors.Spec{}).AnsweredBy(server)
	})
}
