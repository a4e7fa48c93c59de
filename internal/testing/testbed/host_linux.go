package testbed

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// A Host is a set of namespaces.
type Host struct {
	Name string

	cluster *Cluster
	holder  int    // the process that keeps them
	network string // the name of its network namespace
}

// holderScript lasts until its input ends, which it does even if the test binary is killed.
const holderScript = `echo "$1" >/proc/sys/kernel/hostname; ip link set lo up
	mount --bind hosts /etc/hosts; mount --bind passwd /etc/passwd; mount --bind shadow /etc/shadow
	mount -t sysfs none /sys; mount -t tmpfs none /dev/shm; mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd
	if [ "$2" ]; then eval "exec $2" </dev/null & else echo listening; fi
	read never || kill $! 2>/dev/null`

// boot makes a host, and returns once its server, if it has one, is listening.
func (c *Cluster) boot(name, server string) *Host {
	t := c.t
	log, logged, err := os.Pipe()
	require.NoError(t, err)
	cmd := exec.Command("sh", "-ec", holderScript, "holder", name, server)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, logged, logged
	// Go makes a mount namespace private only if it is unshared.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWUTS, Unshareflags: unix.CLONE_NEWNS}
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	err = cmd.Start()
	logged.Close()
	if err != nil {
		testenv.Missing(t, "this test needs root, for namespaces: %v", err)
	}
	h := &Host{Name: name, cluster: c, holder: cmd.Process.Pid}
	h.network, err = os.Readlink(h.Network())
	t.Cleanup(func() {
		h.kill()
		_ = cmd.Process.Kill() // last, since the namespace's name may be reused without it
		_ = cmd.Wait()
		log.Close()
	})
	require.NoError(t, err)

	require.NoError(t, log.SetReadDeadline(time.Now().Add(testenv.Patience)))
	var said string
	for lines := bufio.NewScanner(log); !strings.Contains(said, "listening"); said += lines.Text() + "\n" {
		require.True(t, lines.Scan(), "host %s did not start:\n%s", name, said)
	}
	require.NoError(t, log.SetReadDeadline(time.Time{}))
	logs := make(chan []byte)
	go func() {
		text, _ := io.ReadAll(log)
		logs <- text
	}()
	t.Cleanup(func() {
		log.Close()
		if text := <-logs; t.Failed() && len(text) > 0 {
			t.Logf("sshd on %s:\n%s", name, text)
		}
	})
	return h
}

// Command returns the command line that runs a command on the host, in the cluster's Dir and under
// the same process id.
func (h *Host) Command(command ...string) []string {
	dir := h.cluster.Dir
	return slices.Concat([]string{"nsenter", "--target", strconv.Itoa(h.holder), "--net", "--uts", "--mount",
		"env", "-C", dir, "PWD=" + dir, "PATH=" + dir + "/bin:" + os.Getenv("PATH")}, command)
}

// Start is harness.Start on the host.
func (h *Host) Start(command []string, adjust ...func(*exec.Cmd)) *harness.Process {
	h.cluster.t.Helper()
	return harness.Start(h.cluster.t, h.Command(command...), adjust...)
}

// Shell runs a script, which must succeed, and returns its output.
func (h *Host) Shell(script string) string {
	h.cluster.t.Helper()
	command := h.Command("sh", "-ec", script)
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	require.NoError(h.cluster.t, err, "on %s: %s\n%s", h.Name, script, output)
	return strings.TrimSpace(string(output))
}

// Network returns the path of the host's network namespace.
func (h *Host) Network() string { return fmt.Sprintf("/proc/%d/ns/net", h.holder) }

// Unplug drops all the host's traffic from now on, and tells nobody.
func (h *Host) Unplug() { h.cluster.Head.Shell("ip link set " + h.Name + " nomaster") }

// Plug undoes Unplug.
func (h *Host) Plug() { h.cluster.Head.Shell("ip link set " + h.Name + " master br0") }

// Processes returns the command line of each process that a test has started on the host, by id.
func (h *Host) Processes() map[int]string {
	all := h.everything()
	maps.DeleteFunc(all, func(_ int, command string) bool { return strings.HasPrefix(command, "sshd") })
	return all
}

// RequireIdle waits until Processes is empty.
func (h *Host) RequireIdle() {
	h.cluster.t.Helper()
	require.EventuallyWithT(h.cluster.t, func(t *assert.CollectT) {
		assert.Empty(t, h.Processes(), "on %s", h.Name)
	}, testenv.Patience/2, 20*time.Millisecond)
}

// everything returns all that lives in the host's network but its holder.
func (h *Host) everything() map[int]string {
	all := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		dir := filepath.Join("/proc", entry.Name())
		if network, err := os.Readlink(dir + "/ns/net"); err == nil && network == h.network && pid != 0 && pid != h.holder {
			command, _ := os.ReadFile(dir + "/cmdline")
			all[pid] = strings.TrimSpace(strings.ReplaceAll(string(command), "\x00", " "))
		}
	}
	return all
}

func (h *Host) kill() {
	for pid := range h.everything() {
		_ = unix.Kill(pid, unix.SIGKILL) // it may have just ended
	}
}
