package trace_test

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

// pingPong makes a number of round trips. Rank 0's messages have a given size, and the replies are empty.
func pingPong(args []string) error {
	return ranks.InJob(func(p *volley.Process) (err error) {
		world, message := p.World(), make([]byte, number(args[1]))
		for trips := number(args[0]); trips > 0 && err == nil; trips-- {
			if world.Rank() == 0 {
				if err = world.Send(forever, 1, 0, message); err == nil {
					_, err = world.Recv(forever, 1, 0, nil)
				}
			} else if _, err = world.Recv(forever, 0, 0, message); err == nil {
				err = world.Send(forever, 0, 0, nil)
			}
		}
		return err
	})
}

// clockedCalls come with time, messages or no: the poller's look at its descriptors and at Go's network poller,
// and Go's own monitor and preemption.
var clockedCalls = regexp.MustCompile(`\b(?:epoll_pwait|ppoll|nanosleep|futex|sched_yield|getpid|tgkill|rt_sigreturn) (\d+)`)

// syscallsFor returns the system calls of both ranks in a number of round trips. The ranks have a
// CPU each and a high priority, so that neither spins for long while the other is kept waiting.
func syscallsFor(t *testing.T, btl string, trips int) (clocked, others int) {
	r := traced(t, "--bind-to", "share", "--param", "wait=spin", "--param", "btl=self,"+btl, "-n", 2,
		favoured(-10), harness.Program("pingpong", strconv.Itoa(trips), "8"))
	assert.NotContains(t, r.text, "table of", "every call must be counted")
	for _, match := range clockedCalls.FindAllStringSubmatch(r.text, -1) {
		clocked += number(match[1])
	}
	return clocked, r.count("rank 0", "syscalls") + r.count("rank 1", "syscalls") - clocked
}

// Load can only add system calls. So one run within the bounds is proof, while a call for each
// message would fail every run.
func TestSpinningOnSharedMemoryMakesNoSystemCallPerMessage(t *testing.T) {
	cpus(t)
	const (
		messages = 200_000
		noise    = 200 // in starting and closing
	)
	_, base := syscallsFor(t, "shm", 1)
	for deadline := time.Now().Add(testenv.Patience); ; {
		clocked, others := syscallsFor(t, "shm", messages/2)
		t.Logf("%d messages: %d calls by the clock, and %d others, against %d for 2 messages", messages, clocked, others, base)
		if others < base+noise && clocked < messages/10 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("system calls grow with the number of messages")
		}
	}

	_, overTCP := syscallsFor(t, "tcp", 1000)
	assert.Greater(t, overTCP, base+2000, "the same count does show a call for each message")
}
