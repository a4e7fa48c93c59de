package launch

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/volley/volley" // declares the parameter verbose
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/observe/stuck"
	"github.com/volley/volley/internal/pmi"
)

// modelVariable makes every daemon a model.
const modelVariable = "LAUNCH_TEST_MODEL"

func init() {
	if os.Getenv(modelVariable) != "" && os.Args[0] == "volley-daemon" {
		runModelDaemon()
	}
}

// runModelDaemon says what a daemon would for ranks that each put 4 records of 300 bytes in all, and read those of
// their 26 neighbours in a cube. After a second barrier it prints its router's processor time.
func runModelDaemon() {
	_ = control.Greet(os.Stdout)
	router := control.Open(os.Stdin, os.Stdout)
	var plan control.Plan
	keys := func(rank int) (all []string) {
		for _, name := range []string{"card", "shm", "tcp", "verbs"} {
			all = append(all, fmt.Sprint(rank, "-", name))
		}
		return all
	}
	forEach := func(message func(rank int) control.Message) {
		for rank := range plan.Ranks {
			router.Send(message(rank))
		}
	}
	awaited, formed := map[string]bool{}, false
	_ = router.Listen(time.Hour, func(m control.Message) {
		switch m := m.(type) {
		case control.Plan:
			plan = m
		case control.Prepare:
			router.Send(control.Ready{})
		case control.Start:
			forEach(func(rank int) control.Message { return control.Started{Rank: rank} })
			for _, verb := range []string{pmi.VerbListen, stuck.VerbOffer} {
				forEach(func(rank int) control.Message { return control.Note{Rank: rank, Note: pmi.Note{Verb: verb}} })
			}
			forEach(func(rank int) control.Message {
				puts := map[string]string{}
				for _, key := range keys(rank) {
					puts[key] = strings.Repeat("x", 300/4)
				}
				return control.Entered{Rank: rank, Puts: puts}
			})
		case control.Value:
			delete(awaited, m.Key)
			if m.Found && len(awaited) == 0 {
				forEach(func(rank int) control.Message { return control.Entered{Rank: rank} })
			}
		case control.Release:
			if formed {
				forEach(func(rank int) control.Message { return control.Closed{Rank: rank} })
				forEach(func(rank int) control.Message { return control.Exited{Rank: rank} })
				for rank := range plan.Ranks {
					router.Send(control.Data{Stream: control.Stdout, Rank: rank, Bytes: fmt.Appendln(nil, ticksOf(os.Getppid()))})
					break
				}
				router.Send(control.Done{})
				return
			}
			formed = true
			for rank := range plan.Ranks {
				for _, peer := range neighbours(rank, plan.Size) {
					for _, key := range keys(peer) {
						if _, isHere := plan.Ranks[peer]; !isHere && !awaited[key] {
							awaited[key] = true
							router.Send(control.Fetch{Key: key})
						}
					}
				}
			}
		}
	}, func(time.Duration) {})
	os.Exit(0)
}

func neighbours(rank, size int) (peers []int) {
	side := 1
	for side*side*side < size {
		side++
	}
	for i := range 27 {
		peers = append(peers, (rank+size+(i%3-1)+(i/3%3-1)*side+(i/9-1)*side*side)%size)
	}
	return peers
}

// ticksOf returns a process's processor time, in hundredths of a second.
func ticksOf(pid int) int {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var user, system int
	_, _ = fmt.Sscan(strings.Join(strings.Fields(string(stat[bytes.LastIndexByte(stat, ')'):]))[12:14], " "), &user, &system)
	return user + system
}

// BenchmarkLargeJob has a real launcher and real routers, all on this machine, with 100 modelled ranks on each host.
// The launcher's peak memory is that of the largest job so far.
func BenchmarkLargeJob(b *testing.B) {
	b.Setenv(modelVariable, "on")
	for _, hosts := range []int{100, 1000} {
		b.Run(fmt.Sprint("hosts=", hosts), func(b *testing.B) {
			job := Job{
				Programs: shell(100*hosts, "true"), Env: []string{"VOLLEY_TCP_IF=127.0.0.1/32", "VOLLEY_VERBOSE=on"},
				Agent: []string{"sh", "-c", `GOMAXPROCS=1 exec sh -c "$2"`, "sh"}, Silence: 5 * time.Minute,
			}
			for i := range hosts {
				job.Hosts = append(job.Hosts, hostfile.Entry{User: "user", Name: fmt.Sprintf("127.0.%d.%d", i/250, 1+i%250), Slots: 100})
			}
			before, busiest := ticksOf(os.Getpid()), 0
			for b.Loop() {
				var stdout, stderr strings.Builder
				job.Stdout, job.Stderr = &stdout, &stderr
				status, err := Run(b.Context(), job)
				require.NoError(b, err)
				require.Zero(b, status, stderr.String())
				b.Log(stderr.String())
				for line := range strings.Lines(stdout.String()) {
					var ticks int
					_, _ = fmt.Sscan(line, &ticks)
					busiest = max(busiest, ticks)
				}
			}
			var usage syscall.Rusage
			require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
			b.ReportMetric(float64(ticksOf(os.Getpid())-before)/100/float64(b.N), "launcher-CPU-s")
			b.ReportMetric(float64(usage.Maxrss>>10), "launcher-MiB")
			b.ReportMetric(float64(busiest)/100, "busiest-router-CPU-s")
		})
	}
}
