package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

// A Cluster lasts until its test ends, and then kills whatever still runs on it.
type Cluster struct {
	Head  *Host   // "head" at 10.77.0.254, where ssh reaches the others
	Hosts []*Host // "h1" at 10.77.0.1, and so on

	// Dir is every host's home directory. It also holds "hosts", which is their /etc/hosts.
	Dir string

	t testing.TB
}

// New starts a head and n hosts.
func New(t testing.TB, n int) *Cluster {
	t.Helper()
	for _, tool := range []string{"ip", "mount", "nsenter", "ssh-keygen"} {
		testenv.Command(t, tool)
	}
	c := &Cluster{t: t, Dir: t.TempDir()}
	c.configure(n)
	c.Head = c.boot("head", "")
	// A shell makes bin/ssh. If this process wrote it, another test's fork could keep it open, and so unable to run.
	c.Head.Shell(`install -D ssh.sh bin/ssh
		ssh-keygen -q -t ed25519 -N '' -f key; echo "* $(cat key.pub)" >known_hosts
		ip link add br0 type bridge; ip addr add 10.77.0.254/24 dev br0; ip link set br0 up`)
	sshd := testenv.Command(t, "sshd") + ` -D -e -f "$PWD/sshd_config"`
	for i := 1; i <= n; i++ {
		h := c.boot(fmt.Sprint("h", i), sshd)
		c.Head.Shell(fmt.Sprintf("ip link add %s master br0 up type veth peer name eth0 netns %d", h.Name, h.holder))
		h.Shell(fmt.Sprintf("ip addr add 10.77.0.%d/24 dev eth0; ip link set eth0 up", i))
		c.Hosts = append(c.Hosts, h)
	}
	return c
}

// configure writes the hosts' files. Nothing of the machine's own ssh set-up or accounts is used.
func (c *Cluster) configure(n int) {
	hosts := []byte("127.0.0.1 localhost\n10.77.0.254 head\n")
	for i := 1; i <= n; i++ {
		hosts = fmt.Appendf(hosts, "10.77.0.%d h%[1]d\n", i)
	}
	for name, text := range map[string]string{
		"hosts":  string(hosts),
		"shadow": "root:*:::::::\n",
		"passwd": "root:*:0:0::DIR:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n",
		"ssh.sh": "#!/bin/sh\nexec " + testenv.Command(c.t, "ssh") + " -F DIR/ssh_config \"$@\"\n",
		"ssh_config": `IdentityFile DIR/key
			IdentitiesOnly yes
			IdentityAgent none
			UserKnownHostsFile DIR/known_hosts
			KexAlgorithms curve25519-sha256
		`,
		"sshd_config": `HostKey DIR/key
			AuthorizedKeysFile DIR/key.pub
			StrictModes no
			PidFile none
			AuthenticationMethods publickey
			MaxStartups 100
			SetEnv "GORACE=atexit_sleep_ms=0 halt_on_error=1"
		`,
	} {
		require.NoError(c.t, os.WriteFile(filepath.Join(c.Dir, name), []byte(strings.ReplaceAll(text, "DIR", c.Dir)), 0o600))
	}
}

// HostList returns a value for --host that gives each host some slots.
func (c *Cluster) HostList(slots int) string {
	var words []string
	for _, h := range c.Hosts {
		words = append(words, fmt.Sprint(h.Name, ":", slots))
	}
	return strings.Join(words, ",")
}

// RequireIdle waits until nothing that a test started runs on any host.
func (c *Cluster) RequireIdle() {
	c.t.Helper()
	c.Head.RequireIdle()
	for _, h := range c.Hosts {
		h.RequireIdle()
	}
}
