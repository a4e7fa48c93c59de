package hosts_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestSharedMemoryInsideHostsAndTCPBetween(t *testing.T) {
	s := newCluster(t, 2)
	result := s.run("h1:2,head,h2:2", 5, harness.Program("mesh", "1000000")).OK(t)
	assert.Equal(t, []string{
		"0 h1 [self shm tcp tcp tcp]",
		"1 h1 [shm self tcp tcp tcp]",
		"2 head [tcp tcp self tcp tcp]",
		"3 h2 [tcp tcp tcp self shm]",
		"4 h2 [tcp tcp tcp shm self]",
	}, result.Lines())
	assert.Empty(t, result.Stderr)
}

func TestPlaces(t *testing.T) {
	s := newCluster(t, 2)
	hostfile := s.write("machines", "# two\r\nh1\tslots=3\r\n\r\nroot@h2:2")
	script := `echo "$PMI_RANK/$PMI_SIZE $0 $(uname -n) $MPI_LOCALRANKID/$MPI_LOCALNRANKS"`
	command := func(flags ...string) []string {
		flags = append(flags, "--hostfile", hostfile, "--map-by", "node")
		return slices.Concat(harness.Job(2, harness.Shell(script, "a"), flags...), []string{":", "-n", "3"}, harness.Shell(script, "b"))
	}
	assert.Equal(t, []string{"0/5 a h1 0/3", "1/5 a h2 0/2", "2/5 b h1 1/3", "3/5 b h2 1/2", "4/5 b h1 2/3"},
		s.Head.Start(command()).Wait().OK(t).Lines())
	assert.Equal(t, []string{
		`rank 0 on h1: "sh"`, `rank 1 on root@h2: "sh"`, `rank 2 on h1: "sh"`, `rank 3 on root@h2: "sh"`, `rank 4 on h1: "sh"`,
	}, s.Head.Start(command("--dry-run", "--launch-agent", "false")).Wait().OK(t).Lines())

	s.write("machines", "h1\nh2 slots=x\n")
	result := s.Head.Start(command()).Wait()
	assert.Equal(t, 2, result.Status)
	assert.Contains(t, result.Stderr, `machines:2: slots is "x"`)
}

func TestOneHostWithSeveralNamesAndTwoWithSimilarOnes(t *testing.T) {
	s := newCluster(t, 2)
	s.Head.Shell(`printf '10.77.0.254 w.head.test\n10.77.0.1 w.a.test\n10.77.0.2 w.b.test\n' >>hosts
		echo w.head.test >/proc/sys/kernel/hostname`)
	where := harness.Shell(`echo "$(uname -n) $MPI_LOCALNRANKS"`)
	result := s.run("localhost,W,w.head.test:2,head,10.77.0.254,[::1]", 7, where, "--launch-agent", "false")
	assert.Equal(t, slices.Repeat([]string{"w.head.test 7"}, 7), result.OK(t).Lines())
	assert.Equal(t, []string{"h1 1", "h2 1"}, s.run("w.a.test,w.b.test", 2, where).OK(t).Lines())
}

func TestTextArrivesAsText(t *testing.T) {
	s := newCluster(t, 1)
	const odd = "-a b'\"$(false)`id`*\\\xff\n;!"
	dir := filepath.Join(s.Dir, odd)
	require.NoError(t, os.Mkdir(dir, 0o700))
	script := harness.Shell(`printf '%s|' "$0" "$1" "$SET" "$PASSED" "$KEPT" "$VOLLEY_WAIT" "$VOLLEY_BTL" "$PWD"`, odd, "")
	command := job("h1", 1, script, "-x", "SET="+odd, "-x", "PASSED", "--param", "btl=tcp", "--wdir", odd)
	// The launcher's own path is the one thing that the remote shell sees.
	oddVolley := filepath.Join(dir, "volley")
	harness.Start(t, []string{"cp", command[0], oddVolley}).Wait().OK(t)
	command[0] = oddVolley
	result := s.Head.Start(command, harness.Env("PASSED="+odd, "KEPT=here", "VOLLEY_WAIT=park", "VOLLEY_BTL=shm")).Wait()
	assert.Equal(t, harness.Result{Stdout: strings.Join([]string{odd, "", odd, odd, "", "park", "tcp", dir, ""}, "|")}, result)
}

func TestWorkingDirectory(t *testing.T) {
	s := newCluster(t, 2)
	s.Head.Shell("mkdir /run/work")
	s.Hosts[0].Shell("mkdir /run/work")
	fromThere := append([]string{"env", "-C", "/run/work"}, job("h1,h2", 2, []string{"pwd"}, "--tag-output")...)
	assert.Equal(t, []string{"[0] /run/work", "[1] " + s.Dir}, s.Head.Start(fromThere).Wait().OK(t).Lines())
	assert.Equal(t, harness.Result{Status: 2, Stderr: `volley run: host h2: cannot work in "/run/work": no such file or directory` + "\n"},
		s.run("h1,h2", 2, []string{"pwd"}, "--wdir", "/run/work"))
}

func TestProgramThatOneHostLacksStartsNowhere(t *testing.T) {
	s := newCluster(t, 2)
	s.Hosts[0].Shell("cp /bin/echo /run/program")
	assert.Equal(t, harness.Result{Status: 127, Stderr: `volley run: host h2: cannot run "/run/program": no such file or directory` + "\n"},
		s.run("h1,h2", 2, []string{"/run/program"}))
}

func TestPreloadNeedsNoSharedFiles(t *testing.T) {
	s := newCluster(t, 2)
	s.Head.Shell(fmt.Sprintf("cp %s /run/volley; cp %s /run/program; cp /bin/echo /run", harness.Volley()[0], harness.Program("")[0]))
	agent := s.write("agent", "#!/bin/sh\nexec ssh \"$1\" \"mkdir -p /run/tmp; export TMPDIR=/run/tmp; $2\"")
	start := func(program string, flags ...string) *harness.Process {
		command := job("h1,h2,head", 3, slices.Replace(harness.Program(program), 0, 1, "/run/program"), append(flags, "--launch-agent", agent)...)
		return s.Head.Start(slices.Replace(command, 0, 1, "/run/volley"))
	}
	result := start("mesh").Wait()
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `^volley run: host h. failed while starting its daemon: .*127.*--preload-binary\n  h.: .*volley: not found\n$`, result.Stderr)

	assert.Len(t, start("mesh", "--preload-binary").Wait().OK(t).Lines(), 3)
	assert.Empty(t, s.Hosts[0].Shell("ls /run/tmp"))

	killed := start("stay", "--preload-binary")
	killed.Await("pid ", 3)
	assert.Regexp(t, `^volley\.\w+$`, s.Hosts[0].Shell("ls /run/tmp"))
	killed.Signal(unix.SIGKILL)
	s.RequireIdle()
	assert.Empty(t, s.Hosts[0].Shell("ls /run/tmp"))
}

func TestWaitForDebugger(t *testing.T) {
	s := newCluster(t, 2)
	mesh := harness.Program("mesh")
	second := slices.Concat([]string{":", "-n", "1"}, harness.Shell(`"$0" "$1" "$2"; true`, append(mesh, "wrapper")...))
	launcher := s.Head.Start(slices.Concat(job("h1,h2", 1, mesh, "--wait-for-debugger"), second), harness.MergeOutput)
	printed := launcher.Await("kill -USR1", 1)
	assert.Equal(t, fmt.Sprintf(
		"volley: rank 0 is pid %d on h1\nvolley: rank 1 is pid %d on h2\nvolley: the ranks wait in Init; to let them go on: kill -USR1 %d\n",
		find(t, s.Hosts[0], "mesh"), find(t, s.Hosts[1], "mesh"), launcher.PID(),
	), printed)
	launcher.Signal(unix.SIGUSR1)
	assert.Contains(t, launcher.Wait().OK(t).Stdout, "1 h2 [tcp self]")
}

func TestOtherLaunchersVariablesDoNotMislead(t *testing.T) {
	s := newCluster(t, 2)
	lines := s.run("h1,h2", 2, harness.Program("detect"), "-x", "SLURM_PROCID=3", "-x", "SLURM_NTASKS=4").OK(t).Lines()
	assert.Equal(t, slices.Repeat([]string{"joined a job of 2"}, 2), lines)

	lines = s.run("h1,h2", 2, harness.Shell(`"$0" "$@"; "$0" "$@"; PMI_FD= "$0" "$@"`, harness.Program("detect")...)).OK(t).Lines()
	assert.Regexp(t, `^(joined a job of 2\n){2}(refused: .*\n){4}$`, strings.Join(lines, "\n")+"\n")
}

func TestMPICHProgram(t *testing.T) {
	s := newCluster(t, 2)
	program := filepath.Join(s.Dir, "sum")
	output, err := exec.Command(testenv.Command(t, "mpicc.mpich"), "-o", program, "testdata/sum.c").CombinedOutput()
	require.NoError(t, err, "%s", output)

	assert.Equal(t, []string{"0 on head with 3: 3", "1 on head with 3: 3", "2 on head with 3: 3"},
		s.Head.Start(harness.Job(3, []string{program})).Wait().OK(t).Lines())
	// Over UCX's TCP, MPICH 4.0 often hangs in MPI_Finalize, under its own launcher too. So its data
	// goes through the System V memory that these hosts share, and only PMI crosses the network.
	flags := []string{"-x", "UCX_TLS=sysv,self", "--map-by", "node"}
	assert.Equal(t, []string{"0 on h1 with 3: 10", "1 on h2 with 2: 10", "2 on h1 with 3: 10", "3 on h2 with 2: 10", "4 on h1 with 3: 10"},
		s.run("h1:3,h2:2", 5, []string{program}, flags...).OK(t).Lines())

	result := s.run("h1,h2", 2, []string{program, "abort"}, flags...)
	assert.Equal(t, 7, result.Status)
	assert.Regexp(t, `volley: rank 1 \(.* on h2\) aborted the job with status 7\n$`, result.Stderr)
}
