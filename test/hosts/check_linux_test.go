package hosts_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/bench/check"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// impatient shortens the wait for a planted fault.
const impatient = "--param=failure_timeout=2s"

// checkCommand judges no speed unless flags say so.
func checkCommand(flags ...string) []string {
	return harness.Volley(append([]string{"bench", "check", "--json=check.json", "--heatmap=check.svg", "--slow=0"}, flags...)...)
}

func (s cluster) startCheck(flags ...string) *harness.Process {
	return s.start(s.HostList(1), len(s.Hosts), checkCommand(flags...))
}

// A checked is all that a check has put out.
type checked struct {
	harness.Result
	check.Report
	drawn []string // the texts in the heat map
}

func (s cluster) checked(p *harness.Process, status int) checked {
	s.t.Helper()
	c := checked{Result: p.Wait()}
	s.t.Log(c.Stdout, c.Stderr)
	require.Equal(s.t, status, c.Status)
	data, err := os.ReadFile(filepath.Join(s.Dir, "check.json"))
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal(data, &c.Report))
	require.Equal(s.t, status == 0, c.Passed)
	data, err = os.ReadFile(filepath.Join(s.Dir, "check.svg"))
	require.NoError(s.t, err)
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(s.t, xml.Unmarshal(data, &svg))
	c.drawn = svg.Texts
	return c
}

// requireOnly returns the one finding, which must be about those hosts. Every pair that it is not about must be sound.
func (c checked) requireOnly(t *testing.T, verdict check.Verdict, hosts ...int) check.Finding {
	t.Helper()
	require.Len(t, c.Findings, 1)
	f := c.Findings[0]
	require.Equal(t, verdict, f.Verdict)
	require.Equal(t, hosts, f.Hosts)
	for _, p := range c.Pairs {
		if slices.ContainsFunc(hosts, func(host int) bool { return host != p.Ends[0].Host && host != p.Ends[1].Host }) {
			assert.Equal(t, check.OK, p.Verdict, "%+v", p)
		}
	}
	assert.Contains(t, c.Stdout, "\n  Likely cause: "+f.Cause+"\n")
	return f
}

// requireStalled is requireOnly for a pair that either the library or the check may give up first.
func (c checked) requireStalled(t *testing.T, a, b int) check.Finding {
	t.Helper()
	require.NotEmpty(t, c.Findings)
	require.Contains(t, []check.Verdict{check.Unreachable, check.Broken, check.Hung}, c.Findings[0].Verdict)
	return c.requireOnly(t, c.Findings[0].Verdict, a, b)
}

// filter adds a rule for the packets that a host sends.
func (s cluster) filter(host int, rule string) {
	testenv.Command(s.t, "nft")
	s.Hosts[host].Shell(`nft 'table ip planted { chain out { type filter hook output priority 0; oifname eth0 tcp sport != 22 ` + rule + `; }; }'`)
}

func TestCheckPassesAHealthyCluster(t *testing.T) {
	s := newCluster(t, 3)
	s.Hosts[2].Shell(`printf '<b>&\033[2J' >/proc/sys/kernel/hostname`)
	c := s.checked(s.start("h1:3,h2:1,h3:2", 6, checkCommand()), 0)
	assert.Empty(t, c.Stderr)
	assert.Empty(t, c.Findings, "TCP is no fault where there is no RDMA")
	assert.Regexp(t, `\nh1 +3 +tcp +- +[\d.]+ +[\d.]+ +ok\nh2 +1 +tcp .*\n<b>&\?\[2J +2 +tcp `, c.Stdout)
	assert.Equal(t, "<b>&\x1b[2J", c.Hosts[2].Name)
	assert.Subset(t, c.drawn, []string{"h1", "h2", "<b>&?[2J"})
	var pairs []string
	for _, p := range c.Pairs {
		pairs = append(pairs, fmt.Sprint(p.Ends[0].Rank, p.Ends[1].Rank, p.Ends[0].Transports))
		assert.Positive(t, min(p.Ends[0].Latency, p.Ends[0].Bandwidth, p.Ends[1].Bandwidth))
	}
	assert.ElementsMatch(t, []string{"0 1 [shm]", "1 2 [shm]", "4 5 [shm]", "0 3 [tcp]", "0 4 [tcp]", "3 4 [tcp]"}, pairs)
}

func TestCheckOfTwoHostsAtARendezvousHasNothingToCompare(t *testing.T) {
	s := newCluster(t, 1)
	other := s.Hosts[0].Start(checkCommand("--slow=60"), rendezvous(1, 2))
	c := s.checked(s.Head.Start(checkCommand("--slow=60"), rendezvous(0, 2)), 0)
	assert.Contains(t, c.Stdout, "nothing to compare its speed with")
	assert.Equal(t, harness.Result{}, other.Wait())
}

// The link has 3 MB/s, and the others some hundreds.
func TestCheckFindsASlowLink(t *testing.T) {
	s := newCluster(t, 4)
	testenv.Command(t, "tc")
	s.Hosts[2].Shell("tc qdisc add dev eth0 root tbf rate 24mbit burst 16k latency 1s")
	c := s.checked(s.startCheck("--slow=30"), 1)
	f := c.requireOnly(t, check.Slow, 2)
	assert.Equal(t, 3, f.Pairs)
	assert.Contains(t, f.Cause, "in one direction")
	assert.Regexp(t, `\nh3 .* SLOW\n`, c.Stdout)
	assert.Subset(t, c.drawn, []string{"S", "S slow"})
}

// damage overwrites two bytes of each long packet to h3. nft mends the checksum.
const damage = "ip daddr 10.77.0.3 meta length gt 1400 @ih,5600,16 set 0x5555"

func TestCheckFindsCorruptedData(t *testing.T) {
	s := newCluster(t, 3)
	s.filter(1, damage)
	c := s.checked(s.startCheck("--param=encrypt=off"), 1)
	assert.Regexp(t, `^at rank 2 on h3, with rank 1 on h2, in a message of \d+ bytes.*: byte \d+ is 0x55, not`, c.requireOnly(t, check.Wrong, 1, 2).Evidence)
}

// TLS lets no wrong byte through, so the pair gets nowhere.
func TestCheckFindsCorruptedCiphertext(t *testing.T) {
	s := newCluster(t, 3)
	s.filter(1, damage)
	assert.Contains(t, s.checked(s.startCheck(impatient), 1).requireStalled(t, 1, 2).Cause, "damages")
}

// Only the receiver sees the damage, and it dials again at once.
func TestALinkThatIsDamagedForEverFails(t *testing.T) {
	for _, args := range []string{"latency -m 4k:4k", "bibw -m 1M:1M"} {
		t.Run(args, func(t *testing.T) {
			s := newCluster(t, 3)
			s.filter(1, damage)
			result := s.start("h2,h3", 2, harness.Volley(strings.Fields("bench "+args+" "+impatient)...)).Wait()
			assert.NotZero(t, result.Status)
			assert.Contains(t, result.Stderr, "peer failed")
		})
	}
}

// If the port is rank 0's, another rank reports.
func TestCheckFindsADeadPort(t *testing.T) {
	for _, host := range []int{0, 2} {
		t.Run(fmt.Sprint("h", host+1), func(t *testing.T) {
			s := newCluster(t, 4)
			s.filter(host, "drop")
			f := s.checked(s.startCheck(impatient), 1).requireOnly(t, check.Lost, host)
			assert.Equal(t, 3, f.Pairs)
			assert.Regexp(t, "port", f.Cause)
		})
	}
}

func TestCheckReportsOnceWhenNoHostReachesAnother(t *testing.T) {
	s := newCluster(t, 3)
	s.wall("reject", 0, 1, 2)
	c := s.checked(s.startCheck(impatient), 1)
	require.Len(t, c.Findings, 1)
	assert.Equal(t, "h1 gets no answer from 2 of the 3 hosts", c.Findings[0].Subject)
	assert.Contains(t, c.Findings[0].Cause, "firewall")
	assert.Equal(t, 1, strings.Count(c.Stdout, "Failed: "))
}

func TestCheckGoesRoundAPairThatCannotMeet(t *testing.T) {
	s := newCluster(t, 3)
	s.filter(0, "ip daddr 10.77.0.3 drop")
	assert.Contains(t, s.checked(s.startCheck(impatient), 1).requireStalled(t, 0, 2).Evidence, "first contact")
}

// The pair meets, and stalls in the middle of its test.
func TestCheckGivesUpAPairThatStalls(t *testing.T) {
	s := newCluster(t, 3)
	s.filter(0, "ip daddr 10.77.0.2 quota over 1 mbytes drop")
	assert.Contains(t, s.checked(s.startCheck(impatient), 1).requireStalled(t, 0, 1).Evidence, "a message of")
}

func TestCheckNamesARankThatStopsOrDies(t *testing.T) {
	// strike signals h3's rank once the rounds have begun. Its link is too slow for it to be done by then.
	strike := func(t *testing.T, signal syscall.Signal) (cluster, *harness.Process) {
		s := newCluster(t, 3)
		s.Hosts[2].Shell("tc qdisc add dev eth0 root tbf rate 2mbit burst 16k latency 1s")
		p := s.startCheck(impatient)
		p.Await("# Checking", 1)
		require.NoError(t, syscall.Kill(find(t, s.Hosts[2], impatient), signal))
		return s, p
	}
	t.Run("stops", func(t *testing.T) {
		s, p := strike(t, syscall.SIGSTOP)
		s.checked(p, 1).requireOnly(t, check.Lost, 2)
	})
	t.Run("dies", func(t *testing.T) { // the launcher then ends the job
		s, p := strike(t, syscall.SIGKILL)
		c := s.checked(p, 128+int(syscall.SIGKILL))
		assert.True(t, c.Interrupted)
		assert.Equal(t, check.Lost, c.Hosts[2].Verdict)
	})
}
